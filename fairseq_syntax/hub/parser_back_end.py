"""An exported parser as a back end of `fairseq-syntax parse`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from sacremoses import MosesTokenizer

from fairseq_syntax.compat import apply_repairs
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub.export import load_model
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.syntax.text import split_words
from fairseq_syntax.syntax.tree import Tree

_BEAM = 5
# English treebanks have `do n't` and `it 's`, but leave other apostrophes in their words.
_APOSTROPHE = r"\w+['’]\w+"
_CLITIC = re.compile(r"(?<=\w)(n['’]t|['’](?:s|re|ve|ll|d|m))\b", re.IGNORECASE)
_QUOTES = ('"', "“", "”")


def load_dependencies(settings: ParserSettings, device: str) -> NoReturn:
    raise InputError("it gives only --kind constituents")


def load_constituents(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Tree]]:
    if not settings.model:
        raise InputError("give the folder from fairseq-syntax export as --parser-model")
    apply_repairs()
    parser = load_model(Path(settings.model), None, None).to(device)
    if not parser.task.is_parsing:
        raise InputError("it translates; a parser is trained with --task constituency_parsing")
    cut = split_words if settings.pretokenized else _tokenizer(settings.lang)
    has_penn_quotes = parser.task.tgt_dict.unk() not in parser.task.vocabularies.target.word(" ``")

    def parse(lines: list[str]) -> list[Tree]:
        sentences = [cut(line) for line in lines]
        seen = map(_with_penn_quotes, sentences) if has_penn_quotes else sentences
        trees = parser.parse([" ".join(words) for words in seen], beam=_BEAM)
        return [tree.with_words(words) for tree, words in zip(trees, sentences)]

    return parse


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
