"""Reads a split of a user's data-bin beside its text and parses, and checks that they agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fairseq.data import indexed_dataset

from fairseq_syntax.data import mismatch
from fairseq_syntax.data.codec import Piece
from fairseq_syntax.data.corpus import FAILED_PARSE, RESPELT, Corpus, Pair, Record
from fairseq_syntax.data.datasets import Layer
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.pipeline import Pipeline
from fairseq_syntax.errors import InputError, MisfitError
from fairseq_syntax.syntax.brackets import TreeText
from fairseq_syntax.syntax.cut_text import has_moses_marks
from fairseq_syntax.syntax.refit import fit_to_text
from fairseq_syntax.syntax.tree import Tree

NO_TREE = "no tree"
_RETOKENISED_LINES = 1_000  # So many of each file are tokenised again, as a test of the flags.


class StoredText:
    """One side of a split, in any of fairseq's formats, and the file that it was made from."""

    def __init__(self, prefix: Path, codec: Pipeline, file: Path | None) -> None:
        self.prefix, self.codec, self.file = prefix, codec, file
        kind = indexed_dataset.infer_dataset_impl(str(prefix))
        self._ids: Layer = indexed_dataset.make_dataset(
            str(prefix), "lazy" if kind == "cached" else kind, True, codec.dictionary
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StoredText, (self.prefix, self.codec, self.file)

    def __len__(self) -> int:
        return len(self._ids)

    @classmethod
    def find(
        cls, folder: DataFolder, split: str, codec: Pipeline, file: Path | None
    ) -> "StoredText | None":
        """fairseq reads a data-bin in either direction."""
        for names in (folder, DataFolder(folder.path, folder.target, folder.source)):
            if indexed_dataset.infer_dataset_impl(str(prefix := names.text(split, codec.language))):
                return cls(prefix, codec, file)
        return None

    def read(self, number: int, line: str | None, notes: list[str]) -> list[Piece]:
        """The stored pieces of a sentence, spelt as in its line, which may be raw or cut."""
        codec, unknown = self.codec, self.codec.dictionary.unk()
        stored = [max(i, unknown) for i in self._ids[number - 1][:-1].tolist()]
        if line is None:
            return [*map(Piece, stored, codec.spell(stored))]
        can_cut = not codec.settings.bpe or codec.codes or codec.model
        if codec.ids(symbols := codec.recut(line)) == stored:
            pieces = codec.pieces(symbols)
            if can_cut and codec.settings.tokenizer and number <= _RETOKENISED_LINES:
                notes += self._test_tokeniser(codec.join(p.spelling for p in pieces), stored)
            return pieces
        for symbols in codec.ways_to_cut(line) if can_cut else ():
            if codec.ids(symbols) == stored:
                return codec.pieces(symbols)
        problem = f"this is not sentence {number} of {self.prefix}"
        raise InputError.at(
            str(self.file), number, f"{problem}: {mismatch.explain(codec, line, stored)}"
        )

    def _test_tokeniser(self, raw: str, stored: list[int]) -> list[str]:
        """Tokenised text fits any flags, but new text will be tokenised by them."""
        if self.codec.ids(self.codec.symbols(raw)) == stored:
            return []
        flag = mismatch.better_flag(self.codec, raw, stored)
        advice = f"raw {self.codec.language} would be tokenised differently unless you {flag}"
        return [advice] if flag and "--moses" in flag else []


@dataclass(frozen=True)
class DataBin:
    """A split, with the interface of a Corpus. A pair's tree is fitted to its target's pieces."""

    corpus: Corpus
    source: StoredText
    target: StoredText | None
    has_bert: bool

    @classmethod
    def find(
        cls,
        corpus: Corpus,
        folder: DataFolder,
        split: str,
        codecs: tuple[Pipeline, Pipeline],
        has_bert: bool,
    ) -> "DataBin":
        source = StoredText.find(folder, split, codecs[0], corpus.source)
        target = StoredText.find(folder, split, codecs[1], corpus.target)
        if source is None or (corpus.trees and target is None):
            missing = folder.text(split, folder.source if source is None else folder.target)
            raise InputError(f"--add-layers needs {missing}.bin and .idx")
        for side in (source, target):
            if side is not None and len(side) != corpus.size:
                raise InputError(
                    f"{corpus.source or corpus.graphs} has {corpus.size} sentences, but "
                    f"{side.prefix}.bin has {len(side)}; only the file of trees may be shorter"
                )
        return cls(corpus, source, target, has_bert)

    @property
    def size(self) -> int:
        return self.corpus.size

    def chunks(self, size: int) -> Iterator[list[Record]]:
        return self.corpus.chunks(size)

    def check(self, record: Record) -> Pair:
        self.corpus.check_lengths(record)
        notes: list[str] = []
        source = self.source.read(record.number, record.source, notes)
        target = self.target.read(record.number, record.target, notes) if self.target else []
        line = "".join(piece.spelling for piece in source)
        if record.graph or self.has_bert:
            line = self.source.codec.join([line])
        pair = self.corpus.check(record._replace(source=line, target=None, tree=None))
        tree = self._tree(record.tree, target, record.number, notes) if record.tree else None
        return pair._replace(tree=tree, notes=pair.notes + notes, pieces=(source, target))

    def _tree(self, record: TreeText, pieces: list[Piece], number: int, notes: list[str]) -> Tree:
        """A tree with no nodes stands for none."""
        assert self.corpus.parses and self.target
        tree, _, counted = self.corpus.parses.read(record)
        if not tree.nodes or tree.is_fallback:
            notes.append(FAILED_PARSE if record.text else NO_TREE)
            return Tree()
        text = "".join(piece.spelling for piece in pieces)
        try:
            tree, is_rewritten = fit_to_text(tree, text, self.target.codec.join)
        except InputError as error:
            problem = f"this tree is not of sentence {number} of {self.target.prefix}: {error}"
            place = self.corpus.parses.path, record.line
            if has_moses_marks(text):
                raise InputError.at(*place, f"{problem}. Pass --tokenizer moses") from None
            raise MisfitError.at(*place, problem).of_line(number) from None
        notes += [RESPELT] * is_rewritten + counted
        return tree
