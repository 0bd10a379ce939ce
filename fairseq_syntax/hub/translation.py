"""What translating one sentence gives."""

from dataclasses import dataclass

from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree


@dataclass(frozen=True)
class Translation:
    """`score` is the one that fairseq-generate prints: a log-probability per token, in base 2.

    A sentence that is past a limit has no text, a score of -inf, and the reason as `problem`. One
    that was translated, but perhaps not whole or not as asked, has a `warning`.

    `alignment` is there if it was asked for. Each pair is a word of the source and a word of
    `text`, counted from 0, where words are what lies between spaces.

    `graph` is the tree as a dependency parse, if the model was trained on dependencies.
    """

    text: str
    score: float
    tree: Tree | None = None
    problem: str | None = None
    alignment: tuple[tuple[int, int], ...] | None = None
    graph: Graph | None = None
    warning: str | None = None
