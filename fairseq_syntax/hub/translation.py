"""What translating one line gives."""

from dataclasses import dataclass, replace

from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree


@dataclass(frozen=True)
class Translation:
    """`score` is the one that fairseq-generate prints: a log-probability per token, in base 2.

    A line that could not be translated has no text, a score of -inf, and the reason as `problem`.
    One that was translated, but perhaps not whole or not as asked, has a `warning`. `failed` is
    true for a problem, and for a warning that is a certainty.

    `alignment` is there if it was asked for. Each pair is a word of the source and a word of
    `text`, counted from 0, where words are what lies between spaces.

    `graph` is the tree as a dependency parse, if the model was trained on dependencies.

    `sentences` are the results that it was joined from, if the line was cut into several.
    """

    text: str
    score: float
    tree: Tree | None = None
    problem: str | None = None
    alignment: tuple[tuple[int, int], ...] | None = None
    graph: Graph | None = None
    warning: str | None = None
    failed: bool = False
    sentences: tuple["Translation", ...] = ()

    def marked(self, warning: str | None, failed: bool = False) -> "Translation":
        """With one more warning, if there is one."""
        if not warning:
            return self
        both = "; ".join(filter(None, (self.warning, warning)))
        return replace(self, warning=both, failed=self.failed or failed)
