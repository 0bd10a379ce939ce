"""A word's row of ids: for constituents its tetra-tags, and for dependencies its arc."""

from collections.abc import Sequence
from itertools import chain, takewhile

from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.syntax.headed import LIFTED, Arc, nest, unnest
from fairseq_syntax.syntax.tetra import Tag, from_tags, to_tags
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, Tree

# A tag's ids are whether it is a right child, then CHAIN phrases from the bottom up (0 for none).
CHAIN = 4
TAG = 1 + CHAIN
NO_GAP = -100  # After the last word. torch's losses pass over this value.


class WordTags(WordSyntax):
    """A row has the ids of the word's own tag and of the gap after it, and its part of speech."""

    width = 2 * TAG + 1

    def encode(self, tree: Tree) -> list[int]:
        """A chain of more than CHAIN phrases loses its top."""
        phrases, parts = self.trees.ids
        tags = [
            [is_right, *[phrases[label] + 1 for label in labels[::-1]], *[0] * CHAIN][:TAG]
            for is_right, labels in to_tags(tree)
        ] + [[NO_GAP] * TAG]
        leaves = (parts[node.label] for node in tree.nodes if node.word is not None)
        return [i for *ids, part in zip(tags[::2], tags[1::2], leaves) for i in chain(*ids, [part])]

    def decode(
        self, rows: Sequence[Sequence[int]], words: Sequence[str], max_depth: int | None = None
    ) -> Tree:
        tags = [self._tag(row[start : start + TAG]) for row in rows for start in (0, TAG)]
        leaves = [(self.trees.tags[row[-1]], word) for row, word in zip(rows, words, strict=True)]
        return from_tags(tags[:-1], leaves, max_depth)

    def _tag(self, ids: Sequence[int]) -> Tag:
        labels = [self.trees.phrases[i - 1] for i in takewhile(lambda i: i > 0, ids[1:])]
        return Tag(ids[0] == 1, tuple(reversed(labels)))


class WordArcs(WordSyntax):
    """A row has the word's head (0 for the root), its relation, and its part of speech."""

    width = 3

    def encode(self, tree: Tree) -> list[int]:
        phrases, parts = self.trees.ids
        unknown = phrases[UNKNOWN_PHRASE]
        rows = ((a.head, phrases.get(a.label, unknown), parts[a.tag]) for a in unnest(tree))
        return [*chain(*rows)]

    def decode(
        self, rows: Sequence[Sequence[int]], words: Sequence[str], max_depth: int | None = None
    ) -> Tree:
        relations, parts = self.trees.phrases, self.trees.tags
        arcs = [
            Arc(head, relations[relation].partition(LIFTED)[0], parts[part], word)
            for (head, relation, part), word in zip(rows, words, strict=True)
        ]
        return nest(arcs, max_depth)
