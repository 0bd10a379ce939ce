"""Reads a split of a user's data-bin beside its text and parses, and checks that they agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from fairseq.data import indexed_dataset

from fairseq_syntax.data.codecs.codec import Piece
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.preprocessing.corpus import (
    FAILED_PARSE,
    MISFIT_ADVICE,
    RESPELT,
    Corpus,
    Pair,
    Record,
)
from fairseq_syntax.syntax.brackets import TreeText
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.refit import fit_to_text
from fairseq_syntax.text.subwords import has_moses_marks

NO_TREE = "no tree"
_SAMPLE, _RAW_SHARE = 1_000, 0.95  # Of a file's first lines, so many must be raw.
_TOKENISED = re.compile(r"\s[.,。，।](\s|$)")

Codecs = tuple[Pipeline, Pipeline]  # The source's and the target's.


class StoredText:
    """One side of a split, in any of fairseq's formats, and the file that it was made from."""

    def __init__(self, prefix: Path, codec: Pipeline, file: Path | None) -> None:
        self.prefix, self.codec, self.file = prefix, codec, file
        kind = indexed_dataset.infer_dataset_impl(str(prefix))
        self._ids = indexed_dataset.make_dataset(
            str(prefix), "lazy" if kind == "cached" else kind, True, codec.dictionary
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StoredText, (self.prefix, self.codec, self.file)

    def __len__(self) -> int:
        return len(self._ids)

    def read(self, number: int, line: str | None) -> list[Piece]:
        """The stored pieces of a sentence, spelt as in its line, which may be raw or cut."""
        codec, stored = self.codec, self._stored(number)
        if line is None:
            return [*map(Piece, stored, codec.spell(stored))]
        if codec.ids(symbols := codec.recut(line)) == stored:
            return codec.pieces(symbols)
        if (rebuilt := self._rebuild(line, stored)) is not None:
            return codec.pieces(rebuilt)
        is_cut = not self._can_cut or codec.ids(line.split()) == stored
        expected = symbols if is_cut else codec.symbols(line)
        same = takewhile(bool, map(int.__eq__, codec.ids(expected), stored))
        start = max(sum(same) - 5, 0)
        raise InputError.at(
            str(self.file),
            number,
            f"this is not sentence {number} of {self.prefix}. From piece {start + 1} on,\n"
            f"  the data-bin has: {' '.join(codec.dictionary[i] for i in stored[start:]):.200}\n"
            f"  these flags give: {' '.join(expected[start:]):.200}\n"
            "The file must have the data-bin's sentences, and the flags must describe every step. "
            "For a step that has no flag, give the files that fairseq-preprocess was given, "
            "and leave out --bpe-codes or --sentencepiece-model, but not --bpe",
        )

    def is_raw(self, number: int, line: str | None) -> bool:
        """Whether the line is not tokenised, and all the steps together give its stored pieces."""
        is_plain = line is not None and not _TOKENISED.search(line)
        return is_plain and self._rebuild(line or "", self._stored(number)) is not None

    @property
    def _can_cut(self) -> bool:
        return bool(not self.codec.settings.bpe or self.codec.codes or self.codec.model)

    def _stored(self, number: int) -> list[int]:
        return [max(i, self.codec.dictionary.unk()) for i in self._ids[number - 1][:-1].tolist()]

    def _rebuild(self, raw: str, stored: list[int]) -> list[str] | None:
        ways = self.codec.ways_to_cut(raw) if self._can_cut else ()
        return next((symbols for symbols in ways if self.codec.ids(symbols) == stored), None)


@dataclass(frozen=True)
class DataBin:
    """A split, with the interface of a Corpus. A pair's tree is fitted to its target's pieces."""

    corpus: Corpus
    source: StoredText
    target: StoredText | None
    has_bert: bool

    @classmethod
    def find(
        cls, corpus: Corpus, folder: DataFolder, split: str, codecs: Codecs, has_bert: bool
    ) -> "DataBin":
        def side(codec: Pipeline, file: Path | None) -> StoredText:
            if not (prefix := folder.find_text(split, codec.language)):
                missing = folder.text(split, codec.language)
                raise InputError(f"--add-layers needs {missing}.bin and .idx")
            if len(text := StoredText(prefix, codec, file)) != corpus.size:
                raise InputError(
                    f"{corpus.source or corpus.graphs} has {corpus.size} sentences, but "
                    f"{prefix}.bin has {len(text)}; only the file of trees may be shorter"
                )
            return text

        source = side(codecs[0], corpus.source)
        has_target = corpus.parses or folder.find_text(split, folder.target)
        return cls(corpus, source, side(codecs[1], corpus.target) if has_target else None, has_bert)

    @property
    def size(self) -> int:
        return self.corpus.size

    def records(self) -> Iterator[Record]:
        return self.corpus.records()

    def is_raw(self) -> bool:
        """Whether the source's file is raw text, from which the pipeline rebuilds the data-bin."""
        records, codec = [*islice(self.records(), _SAMPLE)], self.source.codec
        is_lower = "".join(record.source or "" for record in records).islower()
        if is_lower and not codec.settings.lowercase:
            return False
        raw = sum(self.source.is_raw(record.number, record.source) for record in records)
        return raw >= _RAW_SHARE * len(records)

    def check(self, record: Record) -> Pair:
        self.corpus.check_lengths(record)
        notes: list[str] = []
        source = self.source.read(record.number, record.source)
        target = self.target.read(record.number, record.target) if self.target else []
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
            advice = "Pass --tokenizer moses" if has_moses_marks(text) else MISFIT_ADVICE
            path = self.corpus.parses.path
            raise InputError.at(path, record.line, f"{problem}. {advice}") from None
        notes += [RESPELT, *counted] if is_rewritten else counted
        return tree
