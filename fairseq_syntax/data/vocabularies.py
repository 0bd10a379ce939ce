"""All that turns sentences into ids, and the files of a data folder that hold it."""

import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_syntax.data.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.graph_encoder import GraphEncoder
from fairseq_syntax.data.segmenter import Segmenter, TextEncoder
from fairseq_syntax.data.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.text import read_exact_lines, read_lines


@dataclass(frozen=True)
class Vocabularies:
    """`folder` gives the vocabularies their file names."""

    folder: DataFolder
    source: TextEncoder
    target: TextEncoder
    trees: TreeVocabulary | None = None
    graphs: GraphEncoder | None = None

    @classmethod
    def load(
        cls, folder: DataFolder, metadata: Metadata | None, source: Dictionary, target: Dictionary
    ) -> "Vocabularies":
        """Read what lies beside the two dictionaries. A stock data-bin has nothing there."""
        encoders = []
        for language, dictionary in ((folder.source, source), (folder.target, target)):
            is_tree = metadata and metadata.treebank and language == folder.target
            is_cut = metadata and not metadata.whole_words and not is_tree
            segmenter = (
                Segmenter.load(folder.sentencepiece(language)) if is_cut else Segmenter(None)
            )
            encoders.append(TextEncoder(segmenter, dictionary))
        graphs = None
        if relations := load_relations(folder):
            graphs = GraphEncoder(BertTokenizer.load(folder.bert()), relations)
        return cls(folder, encoders[0], encoders[1], load_tree_vocabulary(folder, target), graphs)

    def save(self, dictionaries: bool) -> None:
        folder = self.folder
        for language, encoder in ((folder.source, self.source), (folder.target, self.target)):
            if dictionaries:
                encoder.dictionary.save(str(folder.dictionary(language)))
            if encoder.segmenter.model:
                folder.sentencepiece(language).write_bytes(encoder.segmenter.model)
        if self.trees:
            _save_labels(folder.phrases(), self.trees.phrases)
            _save_labels(folder.tags(), self.trees.tags)
        if self.graphs:
            self.graphs.bert.save(folder.bert())
            _save_labels(folder.relations(), self.graphs.relations)

    def fingerprints(self, trees: bool = False, graphs: bool = False) -> dict[str, str]:
        """By file name, eight bytes that change with any symbol of it, and with their order."""
        folder = self.folder
        symbols = {
            folder.dictionary(folder.source): self.source.dictionary.symbols,
            folder.dictionary(folder.target): self.target.dictionary.symbols,
        }
        if trees and self.trees:
            symbols |= {folder.phrases(): self.trees.phrases, folder.tags(): self.trees.tags}
        if graphs and self.graphs:
            symbols[folder.bert()[1]] = self.graphs.bert.symbols
            symbols[folder.relations()] = self.graphs.relations
        return {
            path.name: hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]
            for path, names in symbols.items()
        }

    def require_trees(self) -> TreeVocabulary:
        if not self.trees:
            raise InputError(
                f"a tree model needs {self.folder.target} trees, and {self.folder.path} has none: "
                "make the data with fairseq-syntax preprocess --target-trees"
            )
        return self.trees

    def require_graphs(self) -> GraphEncoder:
        if not self.graphs:
            raise InputError(
                f"this model needs {self.folder.source} parses, and {self.folder.path} has none: "
                "make the data with fairseq-syntax preprocess --source-graphs --bert NAME"
            )
        return self.graphs


def load_dictionary(path: Path) -> Dictionary:
    """A fairseq dictionary, with its symbols just as they are written."""
    dictionary = Dictionary()
    for number, line in enumerate(read_exact_lines(path), 1):
        if line.strip():
            try:
                dictionary.add_from_file(io.StringIO(line))
            except (ValueError, RuntimeError):
                problem = f"expected a new symbol and its count, found {line[:40]!r}"
                raise InputError.at(path, number, problem) from None
    return dictionary


def load_tree_vocabulary(folder: DataFolder, words: Dictionary) -> TreeVocabulary | None:
    if not folder.phrases().exists():
        return None
    return TreeVocabulary(words, [*read_lines(folder.phrases())], [*read_lines(folder.tags())])


def load_relations(folder: DataFolder) -> list[str] | None:
    return [*read_lines(folder.relations())] if folder.relations().exists() else None


def _save_labels(path: Path, labels: Iterable[str]) -> None:
    path.write_bytes("".join(f"{label}\n" for label in labels).encode())
