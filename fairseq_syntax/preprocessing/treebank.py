"""A treebank alone, as a corpus from each sentence to its own tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.preprocessing.corpus import EMPTY_LINE, FAILED_PARSE, Pair, Record
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.preprocessing.target_parses import TargetParses, convert
from fairseq_syntax.syntax.conllu import format_graph, is_conllu
from fairseq_syntax.syntax.graph_trees import of_words
from fairseq_syntax.text.subwords import SPACE


def parser_input(words: Iterable[str]) -> str:
    """The line that a parser's encoder reads. In its pieces, ▁ must mean the start of a word."""
    return " ".join(words).replace(SPACE, "_")


@dataclass(frozen=True)
class Treebank:
    """One split, with the interface of a Corpus."""

    parses: TargetParses
    size: int

    @classmethod
    def find(cls, prefix: str, settings: PreprocessSettings) -> "Treebank":
        path = find_treebank(prefix, settings)
        parses = TargetParses(path, settings.target_dependencies, settings.keep_labels)
        if is_conllu(parses.path) and not parses.are_dependencies:
            raise InputError(f"{parses.path} is CoNLL-U, and the first split is brackets")
        if not (size := sum(bool(record.text) for record in parses.records())):
            raise InputError(f"{parses.path} is empty")
        return cls(parses, size)

    def records(self) -> Iterator[Record]:
        """Each is numbered by the line on which it begins."""
        return (Record(t.line, None, None, t, None) for t in self.parses.records() if t.text)

    def check(self, record: Record) -> Pair:
        assert record.tree
        graph = self.parses.read_graph(record.tree) if self.parses.are_dependencies else None
        tree, _, notes = convert(of_words(graph)) if graph else self.parses.read(record.tree)
        line = parser_input(tree.words)
        if not line or tree.is_fallback:
            notes.append(FAILED_PARSE if line else EMPTY_LINE)
        spaced = tree.with_words(f" {word}" for word in tree.words)
        gold = format_graph(graph) if graph else ""
        return Pair(record.number, line, line, spaced, None, notes, tree.words, gold=gold)


def find_treebank(prefix: str, settings: PreprocessSettings) -> Path:
    """Where there are both, the brackets are taken unless dependencies are asked for."""
    language = settings.source_lang
    brackets = [".ptb", ".mrg", f".{language}.tree", ".tree"]
    conllu = [f".{language}.conllu", ".conllu"]
    endings = conllu if settings.target_dependencies else brackets + conllu
    names = [prefix + ending for ending in ("", *endings)]
    paths = (Path(name + zipped) for name in names for zipped in ("", ".gz"))
    if not (path := next(filter(Path.is_file, paths), None)):
        raise InputError(f"there is no file {', '.join(names[:-1])} or {names[-1]}")
    return path
