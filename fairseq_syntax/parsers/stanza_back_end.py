"""Parses with Stanza."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import stanza
from stanza.pipeline.core import UnsupportedProcessorError
from stanza.resources import common

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.nested_tree import flatten_tree
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.graph import UNKNOWN_RELATION, UNKNOWN_UPOS, Graph, Token
from fairseq_syntax.syntax.tree import Tree

_SHARED_FILES = ("pretrain", "forward_charlm", "backward_charlm")


def load_dependencies(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Graph]]:
    pipeline = _load(settings, device, ["tokenize", "pos", "lemma", "depparse"])
    return lambda lines: [_graph(sentence) for sentence in _run(pipeline, settings, lines)]


def load_constituents(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Tree]]:
    pipeline = _load(settings, device, ["tokenize", "pos", "constituency"])
    return lambda lines: [_tree(sentence) for sentence in _run(pipeline, settings, lines)]


def _load(settings: ParserSettings, device: str, processors: list[str]) -> Any:
    options: dict[str, Any] = {
        "lang": settings.lang,
        "device": device,
        "logging_level": "ERROR",
        "tokenize_pretokenized": settings.pretokenized,
        "tokenize_no_ssplit": True,
    }
    folder = settings.folder
    if folder and not Path(folder, "resources.json").is_file():
        return _load_files(Path(folder), processors, options)
    if folder:
        options.update(dir=folder, download_method=None)
    else:
        options.update(
            dir=common.DEFAULT_MODEL_DIR,
            package=settings.model or "default",
            download_method=stanza.DownloadMethod.REUSE_RESOURCES,
        )
    try:
        # Stanza adds the expansion of multi-word tokens where the language has them.
        pipeline = _build(processors=",".join(processors), **options)
    except UnsupportedProcessorError as error:
        raise InputError(f"Stanza has no {error.processor} model; try --parser hanlp") from None
    if missing := [name for name in processors if name not in pipeline.processors]:
        raise InputError(f"the package has no {missing[0]} model")
    return pipeline


def _build(**options: Any) -> Any:
    """The index of models is kept, to work offline. Once stale, it fails a download's checksum."""
    try:
        return stanza.Pipeline(**options)
    except ValueError as error:
        if not options["download_method"] or not str(error).startswith("md5 for"):
            raise
    return stanza.Pipeline(
        **options | {"download_method": stanza.DownloadMethod.DOWNLOAD_RESOURCES}
    )


def _load_files(folder: Path, processors: list[str], options: dict[str, Any]) -> Any:
    """Load a folder of models named after their processors, as in `pos.pt`."""
    files = {path.stem: str(path) for path in folder.glob("*.pt")}
    unneeded = {"lemma", "tokenize"} if options["tokenize_pretokenized"] else {"lemma"}
    if missing := [name for name in processors if name not in files and name not in unneeded]:
        hint = "; without a tokeniser, pass --pretokenized" if missing == ["tokenize"] else ""
        raise InputError(f"the folder has neither resources.json nor {missing[0]}.pt{hint}")
    if "mwt" in files and not options["tokenize_pretokenized"]:
        processors = [*processors, "mwt"]
    options = {**options, "lemma_use_identity": "lemma" not in files}
    for name in files.keys() & processors:
        options[f"{name}_model_path"] = files[name]
        options.update({f"{name}_{key}_path": files[key] for key in _SHARED_FILES if key in files})
    with tempfile.TemporaryDirectory() as resources:
        Path(resources, "resources.json").write_text("{}")  # Stanza insists on one.
        return stanza.Pipeline(
            dir=resources,
            processors=",".join(processors),
            download_method=None,
            allow_unknown_language=True,
            **options,
        )


def _run(pipeline: Any, settings: ParserSettings, lines: list[str]) -> list[Any]:
    if settings.pretokenized:
        return pipeline([line.split(" ") for line in lines]).sentences
    documents = pipeline([stanza.Document([], text=line) for line in lines])
    return [sentence for document in documents for sentence in document.sentences]


def _graph(sentence: Any) -> Graph:
    words = sentence.words
    return Graph(
        words=tuple(word.text for word in words),
        heads=tuple(int(word.head) for word in words),
        relations=tuple(word.deprel or UNKNOWN_RELATION for word in words),
        tags=tuple(word.upos or UNKNOWN_UPOS for word in words),
        tokens=tuple(Token(token.text, len(token.words), True) for token in sentence.tokens),
    )


def _tree(sentence: Any) -> Tree:
    leaves: list[str | None] = []
    for token in sentence.tokens:
        words = [word.text for word in token.words]
        # `do` and `n't` spell their token. `in` and `dem` do not, so `im` takes their place.
        is_spelt = "".join(words) == token.text
        leaves.extend(words if is_spelt else [token.text] + [None] * (len(words) - 1))
    tags = [word.xpos or word.upos for word in sentence.words]
    return flatten_tree(sentence.constituency, lambda n: (n.label, n.children), leaves, tags)
