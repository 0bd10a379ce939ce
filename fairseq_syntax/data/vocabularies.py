"""All that turns sentences into ids, and the files of a data folder that hold it."""

import filecmp
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairseq.data import Dictionary

from fairseq_syntax.data.annotations.annotation import Annotation, Needs
from fairseq_syntax.data.annotations.controls import ControlArcs, ControlTags, ControlTrees
from fairseq_syntax.data.annotations.dependencies import Dependencies
from fairseq_syntax.data.annotations.graph_encoder import GraphEncoder
from fairseq_syntax.data.annotations.source_arcs import SourceArcs
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.annotations.word_syntax import WordSyntax
from fairseq_syntax.data.annotations.word_tags import WordArcs, WordTags
from fairseq_syntax.data.annotations.wordpieces import Wordpieces
from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.data.codecs.dictionaries import save_dictionary
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.codecs.pipeline_files import PipelineSettings
from fairseq_syntax.data.codecs.segmenter import Segmenter, TextEncoder, made_with
from fairseq_syntax.data.folder import METADATA, TREEBANK_TARGET, DataFolder, Metadata
from fairseq_syntax.data.integrity import check_files, has_file_fingerprints
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.typed_json import from_json


@dataclass(frozen=True)
class Vocabularies:
    """Each side's codec, and the annotations. `folder` gives them their file names."""

    folder: DataFolder
    source: TextCodec
    target: TextCodec
    trees: TreeVocabulary | None = None
    wordpieces: Wordpieces | None = None
    dependencies: Dependencies | None = None

    @classmethod
    def load(
        cls, folder: DataFolder, metadata: Metadata | None, source: Dictionary, target: Dictionary
    ) -> "Vocabularies":
        """Read what lies beside the two dictionaries. A stock data-bin has nothing there."""
        check_files(folder.path, metadata.fingerprints if metadata else {})
        bert, trees = folder.bert(), TreeVocabulary.load(folder, folder.target, target)
        target_codec = _load_codec(folder, metadata, folder.target, target)
        return cls(
            folder,
            _load_codec(folder, metadata, folder.source, source),
            target_codec,
            replace(trees, codec=target_codec) if trees else None,
            Wordpieces(BertTokenizer.load(bert)) if bert[0].exists() else None,
            Dependencies.load(folder, folder.source),
        )

    def annotations(self, needs: Needs = ~Needs.FOR_LOSS) -> list[tuple[Annotation, str]]:
        """Those of the needed annotations that there are, each with its language.

        By default, all that have files of symbols.
        """
        folder, is_control = self.folder, Needs.CONTROL in needs
        arcs = self.dependencies and SourceArcs(self.dependencies, is_control)
        trees = self.trees
        if trees and is_control:
            trees = ControlTrees(trees.words, trees.phrases, trees.tags, trees.codec)
        offers: dict[Needs, tuple[Annotation | None, str]] = {
            Needs.TARGET_CONSTITUENTS: (trees, folder.target),
            Needs.TARGET_TAGS: (self.trees and self.require_tags(is_control), folder.target),
            Needs.SOURCE_WORDPIECES: (self.wordpieces, folder.source),
            Needs.SOURCE_DEPENDENCIES: (self.dependencies, folder.source),
            Needs.SOURCE_ARCS: (arcs, folder.source),
        }
        return [(a, language) for need, (a, language) in offers.items() if a and need in needs]

    def save(self, dictionaries: bool) -> None:
        folder = self.folder
        for language, codec in ((folder.source, self.source), (folder.target, self.target)):
            if dictionaries:
                save_dictionary(codec.dictionary, folder.dictionary(language))
            codec.save(folder, language)
        for annotation, language in self.annotations():
            annotation.save(folder, language)

    def fingerprints(self, trees: bool = False, graphs: bool = False) -> dict[str, str]:
        """By file name, eight bytes that change with any symbol of it, and with their order."""
        folder = self.folder
        symbols = {
            folder.dictionary(folder.source): self.source.dictionary.symbols,
            folder.dictionary(folder.target): self.target.dictionary.symbols,
        }
        for annotation, language in self.annotations():
            if trees if language == folder.target else graphs:
                symbols |= annotation.symbols(folder, language)
        return {
            path.name: _hash(names, is_dictionary=path.name.startswith("dict."))
            for path, names in symbols.items()
        }

    @property
    def graphs(self) -> GraphEncoder | None:
        return GraphEncoder(self.wordpieces, self.dependencies) if self.wordpieces else None

    def require_trees(self) -> TreeVocabulary:
        if not self.trees:
            raise InputError(
                f"a tree model needs {self.folder.target} trees, and {self.folder.path} has none: "
                "make the data with fairseq-syntax preprocess --target-trees, "
                "or --target-dependencies"
            )
        return self.trees

    def require_tags(self, is_control: bool = False) -> WordSyntax:
        trees, by_length = self.require_trees(), isinstance(self.target, Pipeline)
        arcs, tags = (ControlArcs, ControlTags) if is_control else (WordArcs, WordTags)
        kind = arcs if trees.are_headed else tags
        return kind(trees, by_length, is_cut=self.folder.target == TREEBANK_TARGET)

    def require_graphs(self, with_parses: bool = False) -> GraphEncoder:
        if with_parses and not (self.graphs and self.dependencies):
            raise InputError(
                f"this model needs {self.folder.source} parses, and {self.folder.path} has none "
                "for BERT: make the data with fairseq-syntax preprocess --source-graphs --bert NAME"
            )
        if not self.graphs:
            raise InputError(
                f"this model needs BERT's pieces, and {self.folder.path} has none: "
                "make the data with fairseq-syntax preprocess --bert NAME"
            )
        return self.graphs


def _hash(symbols: Sequence[str], is_dictionary: bool) -> str:
    """Release 0.1 read a dictionary's symbols without a byte-order mark at their start."""
    text = "\n".join(symbols)
    text = text.replace("\n\ufeff", "\n") if is_dictionary else text
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _load_codec(
    folder: DataFolder, metadata: Metadata | None, language: str, dictionary: Dictionary
) -> TextCodec:
    if metadata and metadata.pipeline:
        try:
            settings = from_json(PipelineSettings, json.dumps(metadata.pipeline))
        except ValueError as error:
            raise InputError(f"{folder.path / METADATA} is damaged ({error})") from None
        return Pipeline(settings, folder, language, dictionary)
    is_tree = metadata and metadata.treebank and language == folder.target
    is_cut = metadata and not metadata.whole_words and not is_tree
    segmenter = Segmenter.load(folder.sentencepiece(language)) if is_cut else Segmenter(None)
    is_unchecked = metadata and not has_file_fingerprints(metadata.fingerprints)
    if is_cut and is_unchecked:
        sides = folder.source, folder.target
        is_joined = filecmp.cmp(folder.dictionary(sides[0]), folder.dictionary(sides[1]))
        both = [Segmenter.load(folder.sentencepiece(side)) for side in sides if is_joined]
        if not made_with(dictionary, both or [segmenter]):
            raise InputError(
                f"{folder.sentencepiece(language)} is not the model that "
                f"{folder.dictionary(language).name} was made with; put that back"
            )
    return TextEncoder(segmenter, dictionary)
