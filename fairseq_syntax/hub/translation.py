"""What translating one line gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np

from fairseq_syntax.hub.links.projection import Links
from fairseq_syntax.hub.offsets import Span, locate, renumber_words
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_graph
from fairseq_syntax.syntax.tree import Phrase, Tree


@dataclass(frozen=True)
class Translation:
    """`score` is the one that fairseq-generate prints: a log-probability per token, in base 2.

    A line that could not be translated has no text, a score of -inf, and the reason as `problem`.
    One that was translated, but perhaps not whole or not as asked, has a `warning`. `failed` is
    true for a problem, and for every warning but that of a source without a parse.

    `alignment` is there if it was asked for. Each pair is a word of the source and a word of
    `text`, counted from 0, where words are what lies between spaces.

    `words` are there with it: the tree's leaves or, without a tree, the words of `text`, each with
    its offsets and its `source`.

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
    words: tuple[Phrase, ...] | None = field(default=None, compare=False, repr=False)
    links: Links | None = field(default=None, compare=False, repr=False)  # Until it is finished.

    def marked(self, warning: str | None, failed: bool = True) -> "Translation":
        """With one more warning, if there is one."""
        if not warning:
            return self
        both = "; ".join(filter(None, (self.warning, warning)))
        return replace(self, warning=both, failed=self.failed or failed)

    def respelt(self, characters: Sequence[str]) -> "Translation":
        """With each character of its text replaced by a string, in the tree and the graph too."""
        text, tree = "".join(characters), self.tree
        if tree:
            spans, nodes = iter(locate(tree.words, self.text)), []
            for node in tree.nodes:
                if node.word is None:
                    nodes.append(node)
                else:
                    words = split_words("".join(characters[slice(*next(spans))]))
                    nodes += (node._replace(word=word) for word in words)
            tree = Tree.pruned(nodes) if tree.nodes else Tree.flat(text.split())
        graph = to_graph(tree, text) if tree and self.graph else None
        spans = pairwise(accumulate(map(len, characters), initial=0))
        return replace(self.moved(text, [*spans]), tree=tree, graph=graph)

    def moved(self, text: str, spans: Sequence[Span]) -> "Translation":
        """With a new text, in which the characters of the old one have these spans."""
        alignment, links = self.alignment, self.links
        if alignment:
            new = renumber_words(self.text, text, spans)
            alignment = tuple(dict.fromkeys((i, k) for i, j in alignment for k in new[j]))
        if links:
            starts, ends = np.array(spans, int).reshape(-1, 2)[links.target].T
            links = Links(*(x[starts < ends] for x in links._replace(target=starts)))
        return replace(self, text=text, alignment=alignment, links=links)
