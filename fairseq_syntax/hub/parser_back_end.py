"""An exported parser as a back end of `fairseq-syntax parse`."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sacremoses import MosesTokenizer

from fairseq_syntax.compat import apply_repairs
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub.export.model_folder import load_model
from fairseq_syntax.hub.translator import Translator
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import of_words
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.tokeniser import Tokeniser

_BEAM = 5
# English treebanks have `do n't` and `it 's`, but leave other apostrophes in their words.
_APOSTROPHE = r"\w+['’]\w+"
_CLITIC = re.compile(r"(?<=\w)(n['’]t|['’](?:s|re|ve|ll|d|m))\b", re.IGNORECASE)
_QUOTES = ('"', "“", "”")


def load_dependencies(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Graph]]:
    parser = _load(settings, device, is_headed=True)
    cut = _load_tokeniser(settings, parser)

    def parse(lines: list[str]) -> list[Graph]:
        sentences = [*map(cut, lines)]
        graphs = parser.parse([of_words(sentence).text for sentence in sentences], beam=_BEAM)
        return [replace(g, words=s.words, tokens=s.tokens) for g, s in zip(graphs, sentences)]

    return parse


def load_constituents(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Tree]]:
    parser = _load(settings, device, is_headed=False)
    cut = _load_tokeniser(settings, parser)
    has_penn_quotes = parser.task.tgt_dict.unk() not in parser.task.vocabularies.target.word(" ``")

    def parse(lines: list[str]) -> list[Tree]:
        sentences = [[*cut(line).words] for line in lines]
        seen = map(_with_penn_quotes, sentences) if has_penn_quotes else sentences
        trees = parser.parse([" ".join(words) for words in seen], beam=_BEAM)
        return [tree.with_words(words) for tree, words in zip(trees, sentences)]

    return parse


def _load(settings: ParserSettings, device: str, is_headed: bool) -> Translator:
    if not settings.model:
        raise InputError("give the folder from fairseq-syntax export as --parser-model")
    apply_repairs()
    parser = load_model(Path(settings.model), None, None).to(device)
    if not parser.task.is_parsing:
        raise InputError("it translates; a parser is trained with --task constituency_parsing")
    if parser.task.is_headed != is_headed:
        raise InputError(f"it gives only --kind {'constituents' if is_headed else 'dependencies'}")
    return parser


def _load_tokeniser(settings: ParserSettings, parser: Translator) -> Callable[[str], Graph]:
    """From a line to its words and tokens."""
    path = parser.task.folders[0].tokeniser()
    if path.exists() and not settings.pretokenized:
        return Tokeniser(**json.loads(path.read_bytes()))
    cut = split_words if settings.pretokenized else _tokenizer(settings.lang)
    return lambda line: Graph.chain(cut(line))


def _tokenizer(language: str) -> Callable[[str], list[str]]:
    moses = MosesTokenizer(language)

    def cut(line: str) -> list[str]:
        if language != "en":
            return moses.tokenize(line, escape=False)
        words = moses.tokenize(line, escape=False, protected_patterns=[_APOSTROPHE])
        return split_words(_CLITIC.sub(r" \1", " ".join(words)))

    return cut


def _with_penn_quotes(words: list[str]) -> list[str]:
    """Double quotes as the Penn Treebank has them, opening and closing in turn."""
    words, is_open = list(words), False
    for place, word in enumerate(words):
        if word in _QUOTES:
            is_open = word == "“" or (word == '"' and not is_open)
            words[place] = "``" if is_open else "''"
    return words
