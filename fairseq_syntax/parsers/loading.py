"""Finds a back end and loads its model.

A *back end* is a module with an entry in `BACK_ENDS`, and with the functions `load_dependencies`
and `load_constituents`. Each takes the ParserSettings and a device (`cpu` or `cuda:N`), and returns
a function from a batch of lines to their Graphs or Trees.

The lines have single spaces, and none is empty or very long. The result is checked, so it may be
wrong, and parsing may raise. A graph needs neither its text nor its spacing.

If the default model depends on what is installed, the module also has `default_model`, from a
language to a model's name. That name is then saved with the parses.
"""

import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from fairseq_syntax.errors import InputError, is_fairseq
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.parsers.fitting import fit_graph, fit_tree, flat_tree
from fairseq_syntax.parsers.line_parser import LineParser, describe
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree

# A library's name is also that of the extra that installs it. Each module is imported when it is
# chosen. The package's `__init__` adds our own parser, which lies above this folder.
BACK_ENDS = {
    "stanza": "fairseq_syntax.parsers.stanza_back_end",
    "hanlp": "fairseq_syntax.parsers.hanlp_back_end",
    "spacy": "fairseq_syntax.parsers.spacy_back_end",
}

_OFFLINE = ". If it cannot be downloaded here, fetch it elsewhere and pass --parser-model DIR"

logger = logging.getLogger(__name__)


def load_dependency_parser(
    settings: ParserSettings, device: str | None = None
) -> Callable[[Sequence[str]], list[Graph]]:
    """A function that gives one graph for each line, and logs a warning for each fallback."""
    parser = load_graph_parser(settings, device)

    def parse(lines: Sequence[str]) -> list[Graph]:
        parses = parser.parse(lines)
        for line, (_, problem) in zip(lines, parses):
            if problem:
                logger.warning("using a chain of words for %r: %s", line[:60], problem)
        return [graph for graph, _ in parses]

    return parse


def load_graph_parser(settings: ParserSettings, device: str | None = None) -> LineParser[Graph]:
    settings = with_model(settings)
    stamp = settings.to_json()
    with _loading(settings) as back_end:
        return LineParser(
            back_end.load_dependencies(settings, _choose_device(device)),
            fit=lambda graph, line: replace(fit_graph(graph, line), parser=stamp),
            fallback=lambda line: replace(Graph.chain(split_words(line)), parser=stamp),
        )


def load_tree_parser(settings: ParserSettings, device: str | None = None) -> LineParser[Tree]:
    with _loading(settings) as back_end:
        parse = back_end.load_constituents(settings, _choose_device(device))
        return LineParser(parse, fit=fit_tree, fallback=flat_tree)


def with_model(settings: ParserSettings) -> ParserSettings:
    """Settings that will mean the same model on another machine."""
    with _loading(settings) as back_end:
        if settings.model or not hasattr(back_end, "default_model"):
            return settings
        return replace(settings, model=back_end.default_model(settings.lang))


@contextlib.contextmanager
def _loading(settings: ParserSettings) -> Iterator[ModuleType]:
    """Import the back end, and turn whatever goes wrong while it loads into an InputError."""
    name = settings.parser
    if name not in BACK_ENDS:
        raise InputError(f"there is no parser {name!r}; choose from {', '.join(BACK_ENDS)}")
    # Standard output may be carrying translations.
    with contextlib.redirect_stdout(sys.stderr), _without_input():
        try:
            back_end = import_module(BACK_ENDS[name])
        except ImportError as error:
            if is_fairseq(error):
                raise
            raise InputError(
                f"cannot import {name} ({error}); install the {name} extra: "
                f"in fairseq-syntax's checkout, run pip install '.[{name}]'"
            ) from None
        try:
            yield back_end
        except Exception as error:
            model = f"model {settings.model}" if settings.model else "default model"
            is_by_name = not os.path.dirname(settings.model or "")
            advice = _OFFLINE if is_by_name and not isinstance(error, InputError) else ""
            raise InputError(
                f"cannot load {name}'s {model} for {settings.lang}: {describe(error)}{advice}"
            ) from error


@contextlib.contextmanager
def _without_input() -> Iterator[None]:
    """transformers asks before it runs a model's own code; a line of text must not answer."""
    stdin, sys.stdin = sys.stdin, io.StringIO()
    try:
        yield
    finally:
        sys.stdin = stdin


def _choose_device(device: str | None) -> str:
    import torch

    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        return device
    if not (gpu := re.fullmatch(r"cuda(?::([0-9]+))?", device)):
        raise InputError(f"expected cpu, cuda or cuda:N as the device, got {device!r}")
    if int(gpu[1] or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no {device}: torch sees {torch.cuda.device_count()} GPUs")
    return f"cuda:{int(gpu[1] or torch.cuda.current_device())}"
