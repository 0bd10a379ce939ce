"""Learns the vocabularies from the training data's word counts, or reuses the user's."""

import filecmp
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_syntax.data.annotations.dependencies import Dependencies
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.annotations.wordpieces import Wordpieces
from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.codecs.segmenter import (
    Segmenter,
    TextEncoder,
    build_dictionary,
    line_words,
    made_with,
)
from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.preprocessing.corpus import Pair
from fairseq_syntax.preprocessing.settings import (
    DEFAULT_PIECES,
    DEFAULT_WHOLE_WORDS,
    PreprocessSettings,
)
from fairseq_syntax.syntax.graph import ROOT_RELATION
from fairseq_syntax.text.subwords import SPACE


@dataclass
class Counts:
    """Spaced words and labels. Its size follows the vocabulary, not the corpus."""

    source: Counter[str] = field(default_factory=Counter)
    target: Counter[str] = field(default_factory=Counter)
    phrases: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)
    relations: set[str] = field(default_factory=set)
    parsers: Counter[str | None] = field(default_factory=Counter)  # From `# parser` comments.

    def count(self, pair: Pair, whole_words: bool) -> None:
        self.source.update(line_words(pair.source, whole_words))
        if pair.graph:
            self.relations.update(pair.graph.relations)
            self.parsers[pair.graph.parser] += 1
        if pair.tree:
            self.target.update(pair.tree.words)
            for _, label, word in pair.tree.nodes:
                (self.phrases if word is None else self.tags).add(label)
        elif pair.target:
            self.target.update(line_words(pair.target, whole_words))

    def usual_parser(self) -> ParserSettings | None:
        """The parser that made most of the parses, if it was one of ours."""
        try:
            text = max(self.parsers, key=self.parsers.__getitem__, default=None)
            return ParserSettings.from_json(text) if text else None
        except InputError:
            return None  # Another tool's comment.

    def add(self, other: "Counts") -> None:
        self.source.update(other.source)
        self.target.update(other.target)
        self.phrases |= other.phrases
        self.tags |= other.tags
        self.relations |= other.relations
        self.parsers.update(other.parsers)


def learn_vocabularies(
    s: PreprocessSettings,
    counts: Counts,
    folder: DataFolder,
    bert: BertTokenizer | None,
    codecs: tuple[TextCodec, TextCodec] | None = None,
) -> Vocabularies:
    """`codecs` are those of a user's own pipeline, which leaves only the labels to be learnt."""
    source, target = codecs or _learn_codecs(s, counts)
    trees = _tree_vocabulary(s, counts, target.dictionary) if s.target_trees else None
    dependencies = _dependencies(s, counts) if s.source_graphs else None
    wordpieces = Wordpieces(bert) if bert else None
    return Vocabularies(folder, source, target, trees, wordpieces, dependencies)


def _learn_codecs(s: PreprocessSettings, counts: Counts) -> tuple[TextCodec, TextCodec]:
    models = s.sentencepiece_model or (None,)
    if s.joined_dictionary:
        words = counts.source + counts.target
        source = _encoder(s, words, models[0], s.srcdict or s.tgtdict, s.nwordssrc)
        segmenter = Segmenter.reuse(models[-1]) if models[-1] else source.segmenter
        return source, TextEncoder(segmenter, source.dictionary)
    source = _encoder(s, counts.source, models[0], s.srcdict, s.nwordssrc)
    if s.treebank:
        return source, TextEncoder(Segmenter(None), _leaf_dictionary(s, counts.target))
    return source, _encoder(s, counts.target, models[-1], s.tgtdict, s.nwordstgt)


def _encoder(
    s: PreprocessSettings, words: Counter[str], model: Path | None, path: Path | None, size: int
) -> TextEncoder:
    """With the user's `model` and the dictionary at `path`, where those are given."""
    if s.whole_words:
        segmenter = Segmenter(None)
        size = size if size > 0 else s.vocab_size or DEFAULT_WHOLE_WORDS
    elif model:
        segmenter = Segmenter.reuse(model)
    else:
        segmenter = Segmenter.learn(words, s.vocab_size or DEFAULT_PIECES)
    if not path:
        return TextEncoder(segmenter, build_dictionary(words, segmenter, size))
    dictionary = load_dictionary(path)
    if not any(symbol.startswith(SPACE) for symbol in dictionary.symbols):
        raise InputError(
            f"no symbol of {path} begins with {SPACE}, so every word would be unknown; "
            "to use any other dictionary, make the data-bin with fairseq and pass --add-layers"
        )
    if model and not _belong_together(s, path, dictionary, segmenter):
        raise InputError(f"{path} was not made with the SentencePiece model {model}")
    return TextEncoder(segmenter, dictionary)


def _belong_together(
    s: PreprocessSettings, path: Path, dictionary: Dictionary, segmenter: Segmenter
) -> bool:
    """A folder of ours has the right model beside each dictionary. Otherwise the symbols tell."""
    language = path.name.removeprefix("dict.").removesuffix(".txt")
    beside = DataFolder(path.parent, "", "").sentencepiece(language)
    is_shared = s.joined_dictionary or (
        s.srcdict and s.tgtdict and filecmp.cmp(s.srcdict, s.tgtdict)
    )
    segmenters = [*map(Segmenter.reuse, s.sentencepiece_model)] if is_shared else [segmenter]
    if beside.is_file() and Metadata.load(path.parent):
        return Segmenter.load(beside).inventory() in [x.inventory() for x in segmenters]
    return made_with(dictionary, segmenters)


def _leaf_dictionary(s: PreprocessSettings, words: Counter[str]) -> Dictionary:
    """A treebank's words that occur twice. With no bare space, any other is one leaf too: <unk>."""
    if s.tgtdict:
        return load_dictionary(s.tgtdict)
    dictionary = Dictionary()
    for word, count in words.items():
        dictionary.add_symbol(word.replace(" ", SPACE), n=count)
    dictionary.finalize(threshold=2, nwords=s.nwordstgt, padding_factor=1)
    return dictionary


def _tree_vocabulary(s: PreprocessSettings, counts: Counts, words: Dictionary) -> TreeVocabulary:
    """The labels that lie beside a reused target dictionary, or else the training data's."""
    beside, is_headed = _beside(s, s.tgtdict), s.target_dependencies
    reused = beside and TreeVocabulary.load(beside, beside.target, words)
    if reused and reused.are_headed == is_headed:
        return reused
    if not s.trainpref:
        flag = "--target-dependencies" if is_headed else "--target-trees"
        raise InputError(f"{flag} needs --trainpref, or phrase labels of its kind beside --tgtdict")
    return replace(TreeVocabulary.build(words, counts.phrases, counts.tags), are_headed=is_headed)


def _dependencies(s: PreprocessSettings, counts: Counts) -> Dependencies:
    """The relations that lie beside a reused source dictionary, or else the training data's."""
    beside = _beside(s, s.srcdict)
    if reused := beside and Dependencies.load(beside, beside.source):
        return reused
    if not s.trainpref:
        raise InputError("--source-graphs needs --trainpref, or relations beside --srcdict")
    # A treebank has no parses, but the format names the relations of the word table's filler.
    return Dependencies.build({ROOT_RELATION} if s.treebank else counts.relations)


def _beside(s: PreprocessSettings, dictionary: Path | None) -> DataFolder | None:
    if s.joined_dictionary:
        dictionary = s.srcdict or s.tgtdict
    if not dictionary:
        return None
    return DataFolder(dictionary.parent, s.source_lang, s.target_lang)
