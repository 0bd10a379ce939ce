"""Encodes the annotations that go beside a user's data-bin, whose own files are not written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path

from fairseq_syntax.data.annotations.tree_vocabulary import PHRASE, Row
from fairseq_syntax.data.codecs.codec import Piece, TextCodec
from fairseq_syntax.preprocessing.binarize import RECUT, Binarizer
from fairseq_syntax.preprocessing.corpus import Pair
from fairseq_syntax.preprocessing.summary import Summary
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.refit import move_to_pieces
from fairseq_syntax.text.spacing import space_like
from fairseq_syntax.text.subwords import count_characters, share_out

SPANNED = "a piece spans two of the tree's words, which a tree decoder will join"


@dataclass(frozen=True)
class BesideBinarizer(Binarizer):
    """Each tree is stored twice: over whole words for a tagger, and over pieces for a tree decoder.

    Args:
        by_word: if given, it cuts anew for the tree decoder where a piece spans two words.
    """

    by_word: TextCodec | None = None

    def encode_pair(self, pair: Pair, summary: Summary) -> Iterator[tuple[Path, list[int]]]:
        vocabularies, folder = self.vocabularies, self.vocabularies.folder
        source, target = pair.pieces
        if vocabularies.wordpieces or vocabularies.dependencies:
            offsets = [*accumulate(count_characters(piece.spelling) for piece in source)]
            yield from self.encode_source_words(pair, offsets, summary)
        if pair.tree is None or not (trees := vocabularies.trees):
            return
        spellings = vocabularies.target.spell([piece.id for piece in target])
        true, shown = _bare([piece.spelling for piece in target]), _bare(spellings)
        words = move_to_pieces(pair.tree, true, shown, may_split=True)
        yield folder.words(self.split), [*chain(*trees.encode(words, lambda word: [len(word)]))]

        tree = pair.tree
        if tree.nodes:
            summary.depths[tree.depth] += 1
        elif not self.split.startswith("train"):  # Validation counts every sentence.
            tree = Tree.flat("".join(piece.spelling for piece in target).split())
        coarse = move_to_pieces(tree, true, shown, may_split=False)
        rows = self._over_pieces(coarse, target, spellings)
        if words.nodes and coarse != words:
            summary.note(RECUT if self.by_word else SPANNED, pair.number)
            rows = self._recut(words, spellings) or rows
        yield folder.trees(self.split), [*chain(*rows)]

    def _over_pieces(self, tree: Tree, pieces: Sequence[Piece], spellings: list[str]) -> list[Row]:
        shares: list[list[int]] = [[] for _ in tree.words]
        for piece, word in zip(pieces, share_out(spellings, tree.words) if shares else ()):
            shares[word].append(piece.id)
        ids = iter(shares)
        return self.vocabularies.require_trees().encode(tree, lambda _: next(ids))

    def _recut(self, tree: Tree, spellings: list[str]) -> list[Row] | None:
        """The rows with each word cut by itself, if those pieces spell the same text."""
        if not self.by_word:
            return None
        codec = self.vocabularies.target
        spaced, _ = space_like(tree, codec.join(spellings))
        rows = self.vocabularies.require_trees().encode(spaced, self.by_word.word)
        text = codec.text(label for _, label, tag in rows if tag != PHRASE)
        return rows if text == codec.join(spellings) else None


def _bare(spellings: Sequence[str]) -> list[str]:
    return ["".join(spelling.split()) for spelling in spellings]
