"""A treebank alone, as a corpus from each sentence to its own tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fairseq_syntax.data.corpus import EMPTY_LINE, FAILED_PARSE, Pair, Record
from fairseq_syntax.data.segmenter import SPACE
from fairseq_syntax.data.settings import PreprocessSettings
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.brackets import parse_tree_at, split_trees


def parser_input(words: Iterable[str]) -> str:
    """The line that a parser's encoder reads. In its pieces, ▁ must mean the start of a word."""
    return " ".join(words).replace(SPACE, "_")


@dataclass(frozen=True)
class Treebank:
    """One split, with the interface of a Corpus."""

    trees: Path
    size: int

    @classmethod
    def find(cls, prefix: str, settings: PreprocessSettings) -> "Treebank":
        names = [prefix + end for end in ("", ".ptb", ".mrg", f".{settings.source_lang}.tree")]
        paths = (Path(name + zipped) for name in names for zipped in ("", ".gz"))
        if not (path := next(filter(Path.is_file, paths), None)):
            raise InputError(f"there is no file {', '.join(names[:-1])} or {names[-1]}")
        if not (size := sum(bool(record.text) for record in split_trees(path))):
            raise InputError(f"{path} is empty")
        return cls(path, size)

    def chunks(self, size: int) -> Iterator[list[Record]]:
        """The records, `size` at a time, each numbered by the line on which it begins."""
        records = (Record(t.line, None, None, t, None) for t in split_trees(self.trees) if t.text)
        while chunk := list(islice(records, size)):
            yield chunk

    def check(self, record: Record) -> Pair:
        assert record.tree
        tree = parse_tree_at(self.trees, record.tree)
        line = parser_input(tree.words)
        notes = [EMPTY_LINE] * (not line) + [FAILED_PARSE] * tree.is_fallback
        spaced = tree.with_words(f" {word}" for word in tree.words)
        return Pair(record.number, line, line, spaced, None, notes, tree.words)
