"""Parses with spaCy, which gives dependencies only."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import spacy
from spacy.tokens import Doc

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.graph import (
    ROOT_RELATION,
    UNKNOWN_RELATION,
    UNKNOWN_UPOS,
    Graph,
    Token,
)
from fairseq_syntax.text.languages import language_code

_SIZES = ("sm", "md", "lg")
_UNUSED = ["ner", "lemmatizer", "senter", "sentencizer"]
_PICKLES = (".pkl", ".pickle")  # The Chinese word segmenter would unpickle one, unchecked.


def default_model(language: str) -> str:
    """The largest of the language's usual pipelines that is installed."""
    prefix = f"{language_code(language)}_"
    names = [name for name in spacy.util.get_installed_models() if name.startswith(prefix)]
    if not names:
        raise InputError(
            "no pipeline for it is installed: see https://spacy.io/models, "
            "or give a pipeline's folder as --parser-model DIR"
        )
    return max(names, key=lambda name: ([name.endswith(size) for size in _SIZES[::-1]], name))


def load_dependencies(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Graph]]:
    if device != "cpu":
        spacy.prefer_gpu(int(device.partition(":")[2]))
    nlp = _load(settings)

    def one_sentence(line: str) -> Doc:
        # spaCy would make a word of a no-break space.
        words = line.split(" ") if settings.pretokenized else None
        doc = Doc(nlp.vocab, words=words) if words else nlp.make_doc(" ".join(line.split()))
        for token in doc:
            token.is_sent_start = token.i == 0
        return doc

    return lambda lines: [*map(_graph, nlp.pipe(map(one_sentence, lines), batch_size=len(lines)))]


def load_constituents(settings: ParserSettings, device: str) -> NoReturn:
    raise InputError("spaCy gives only --kind dependencies")


def _load(settings: ParserSettings) -> Any:
    """spaCy would import any package by its name, so the name must be a pipeline's."""
    name: str | Path = settings.model or default_model(settings.lang)
    if folder := settings.folder:
        name = Path(folder)
        if pickled := next((path for path in name.rglob("*") if path.suffix in _PICKLES), None):
            raise InputError(f"{pickled.name} is a pickle, which could run code")
    elif name not in spacy.util.get_installed_models():
        raise InputError("that is neither a folder nor an installed pipeline")
    nlp = spacy.load(name, exclude=_UNUSED)
    if "parser" not in nlp.pipe_names:
        raise InputError("the pipeline has no parser")
    if nlp.lang not in (language_code(settings.lang), "xx"):
        raise InputError(f"the pipeline is for {nlp.lang}")
    return nlp


def _graph(doc: Doc) -> Graph:
    """Where the parser leaves several roots, the first takes the others."""
    roots = [token.i for token in doc if token.head == token]
    arcs = dict.fromkeys(roots, (roots[0] + 1, UNKNOWN_RELATION)) | {roots[0]: (0, ROOT_RELATION)}
    heads, relations = zip(*(arcs.get(t.i) or (t.head.i + 1, t.dep_) for t in doc))
    return Graph(
        words=tuple(token.text for token in doc),
        heads=heads,
        relations=relations,
        tags=tuple(token.pos_.replace("SPACE", "") or UNKNOWN_UPOS for token in doc),
        tokens=tuple(Token(token.text, 1, True) for token in doc),
    )
