"""Reads the files of one prefix side by side, and checks that they belong together."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.data.codecs.codec import Piece
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import (
    SPACES,
    read_exact_lines,
    read_lines,
    split_words,
    too_many_words,
)
from fairseq_syntax.parsers.settings import locate_model
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.preprocessing.target_parses import TargetParses
from fairseq_syntax.syntax.brackets import TreeText, split_trees
from fairseq_syntax.syntax.conllu import GraphText, parse_graph_at, split_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spacing import guess_line, space_like, spell_like

EMPTY_LINE = "empty line"
FAILED_PARSE = "failed parse"
RESPELT = "tree respelt to fit its line"
GUESSED = "spacing guessed, with no raw line"
MISFIT_ADVICE = "Mend the parse or the line, or check whether one file is shifted"


class Record(NamedTuple):
    """What each file holds for one sentence pair, unchecked. None where there is no such file."""

    number: int
    source: str | None
    target: str | None
    tree: TreeText | None
    graph: GraphText | None


class Pair(NamedTuple):
    """A checked sentence pair. `tree` is spaced; `notes` say what was unusual."""

    number: int
    source: str
    target: str | None
    tree: Tree | None
    graph: Graph | None
    notes: list[str]
    words: Sequence[str] = ()  # The source's, where they are known without a parse.
    pieces: tuple[Sequence[Piece], Sequence[Piece]] = (), ()  # Those that a user's data-bin has.
    gold: str = ""  # A treebank's CoNLL-U.


@dataclass(frozen=True)
class Corpus:
    """The files of one split. Where a side has an annotated file, its raw one is optional."""

    source: Path | None
    target: Path | None
    parses: TargetParses | None
    graphs: Path | None
    target_lang: str
    size: int
    blank_trees_count: bool
    is_for_pipeline: bool

    @classmethod
    def find(
        cls, prefix: str, settings: PreprocessSettings, is_test: bool, is_for_pipeline: bool = False
    ) -> "Corpus":
        """Find the files and count their sentences. Test data may be a source alone.

        Args:
            is_for_pipeline: the lines are read just as they are, and the trees may end early.
        """
        left, right = f"{prefix}.{settings.source_lang}", f"{prefix}.{settings.target_lang}"
        is_read = not is_test or bool(settings.bert)  # Only the models with BERT decode parses.
        graphs = find_file(f"{left}.conllu", required=is_read) if settings.source_graphs else None
        is_headed = settings.target_dependencies
        name = f"{right}.conllu" if is_headed else f"{right}.tree"
        trees = find_file(name, required=not is_test) if settings.target_trees else None
        source = find_file(left, required=not graphs)
        target = find_file(right, required=not is_test and not trees)

        counts = [_Count.of(path, "lines", read_lines(path)) for path in (source, target) if path]
        if graphs:
            texts = (record.text for record in split_graphs(graphs))
            counts.insert(bool(source), _Count.of(graphs, "parses", texts))
        parses = tree_count = None
        if trees:
            parses = TargetParses(trees, is_headed, settings.keep_labels)
            texts = (record.text for record in parses.records())
            tree_count = _Count.of(trees, "parses" if is_headed else "trees", texts)
        if is_for_pipeline and tree_count and tree_count.filled < counts[0].to_last:
            size = _shared_size(counts, None)[0]
            blanks_count = is_headed or not _are_spaced(tree_count.path)
            if blanks_count and tree_count.to_last > size:
                size, blanks_count = _shared_size(counts, tree_count)
        else:
            size, blanks_count = _shared_size(counts, tree_count)
        files = source, target, parses, graphs
        return cls(*files, settings.target_lang, size, blanks_count, is_for_pipeline)

    def records(self) -> Iterator[Record]:
        read = read_exact_lines if self.is_for_pipeline else read_lines
        texts = (read(path) if path else repeat(None) for path in (self.source, self.target))
        trees: Iterable[TreeText | None] = repeat(None)
        if self.parses:
            trees = (t for t in self.parses.records() if t.text or self.blank_trees_count)
            trees = chain(trees, repeat(TreeText(0, "")))
        graphs = split_graphs(self.graphs) if self.graphs else repeat(None)
        return map(Record._make, zip(range(1, self.size + 1), *texts, trees, graphs))

    def check_lengths(self, record: Record) -> None:
        for path, line in ((self.source, record.source), (self.target, record.target)):
            if problem := too_many_words(len(split_words(line or ""))):
                raise InputError.at(str(path), record.number, problem)

    def check(self, record: Record) -> Pair:
        """Read the record's tree and graph, and compare them with their lines."""
        self.check_lengths(record)
        number, source, target = record[:3]
        tree = graph = None
        notes: list[str] = []
        counted: list[str] = []
        if self.graphs and record.graph:
            graph = parse_graph_at(self.graphs, record.graph)
            graph = replace(graph, parser=locate_model(graph.parser, self.graphs))
            source = graph.text if source is None else source
            if not graph.words:
                graph = Graph.chain(split_words(source))
            if graph.is_fallback:
                notes.append(FAILED_PARSE)
            with _fitting(self.graphs, record.graph.line, self.source, number):
                graph = spell_like(graph, source)
        if self.parses and record.tree:
            tree, parse, counted = self.parses.read(record.tree)
            if target is None and parse:
                target = parse.text
            elif target is None:
                target = guess_line(tree, self.target_lang)
                notes.append(GUESSED)
            if not tree.nodes:
                tree = Tree.flat(split_words(target))
            if tree.is_fallback:
                notes.append(FAILED_PARSE)
            with _fitting(self.parses.path, record.tree.line, self.target, number):
                tree, respelt = space_like(tree, target)
            if respelt:
                notes.append(RESPELT)
        assert source is not None
        if not source.strip() or (target is not None and not target.strip()):
            notes = [EMPTY_LINE]
        return Pair(number, source, target, tree, graph, [*dict.fromkeys(notes), *counted])


@contextmanager
def _fitting(path: Path, line: int, text: Path | None, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        other = f"{text}, line {number}" if text else "its # text"
        raise InputError.at(path, line, f"{error} ({other}). {MISFIT_ADVICE}") from None


class _Count(NamedTuple):
    """A file's records: all, those up to the last that is not blank, and those that are not."""

    path: Path
    unit: str
    total: int
    to_last: int
    filled: int

    @classmethod
    def of(cls, path: Path, unit: str, texts: Iterable[str]) -> "_Count":
        total = to_last = filled = 0
        for total, text in enumerate(texts, 1):
            if text.strip(SPACES):
                to_last, filled = total, filled + 1
        return cls(path, unit, total, to_last, filled)


def _shared_size(counts: list[_Count], trees: _Count | None) -> tuple[int, bool]:
    """The number of sentences, and whether a blank line among the trees stands for one.

    Blank lines at the ends of the files are sentences only if the files agree on them.
    """
    first = counts[0]
    if not first.total:
        raise InputError(f"{first.path} is empty")
    for length in (attrgetter("total"), attrgetter("to_last")):
        size = length(first)
        trees_fit = not trees or size in (length(trees), trees.filled)
        if size and trees_fit and all(length(count) == size for count in counts):
            return size, bool(trees and trees.filled < size)
    others = [(count, count.total) for count in counts]
    if trees:
        others.append((trees, trees.filled))
    other, found = next(pair for pair in others if pair[1] != first.total)
    raise InputError(
        f"{first.path} has {first.total} {first.unit}, but {other.path} has {found} {other.unit}"
    )


def _are_spaced(path: Path) -> bool:
    """Whether the blank lines only part trees of several lines each, as in a treebank."""
    return any(record.lines > 1 for record in split_trees(path))


def find_file(name: str, required: bool) -> Path | None:
    """The file of this name, or else its gzipped form."""
    path = next((path for path in (Path(name), Path(f"{name}.gz")) if path.is_file()), None)
    if required and not path:
        raise InputError(f"there is no file {name}")
    return path
