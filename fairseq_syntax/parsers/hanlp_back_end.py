"""Parses with HanLP's multi-task models, and with its parsers that stand alone."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import hanlp
import torch
from hanlp.components.mtl.multi_task_learning import MultiTaskLearning
from hanlp.components.parsers.biaffine.biaffine_dep import BiaffineDependencyParser
from hanlp.components.parsers.constituency.crf_constituency_parser import CRFConstituencyParser
from hanlp.components.parsers.ud.ud_parser import UniversalDependenciesParser

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.hanlp_folder import check_folder
from fairseq_syntax.parsers.nested_tree import flatten_tree
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.graph import UNKNOWN_UPOS, Graph, Token
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.languages import is_language, language_code

MULTILINGUAL_MODEL = "UD_ONTONOTES_TOK_POS_LEM_FEA_NER_SRL_DEP_SDP_CON_XLMR_BASE"
CONSTITUENCY_MODELS = {
    "en": "EN_TOK_LEM_POS_NER_SRL_UDEP_SDP_CON_MODERNBERT_BASE",
    "zh": "CLOSE_TOK_POS_NER_SRL_DEP_SDP_CON_ELECTRA_BASE_ZH",
}

_UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"
_NO_TOKENISER = "it has no tokeniser; tokenise the text and pass --pretokenized"

# A sentence's words, their tags, and its tree or its (head, relation) pairs.
_Analysis = tuple[Sequence[str], Sequence[str | None], Any]


def load_dependencies(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Graph]]:
    model = _load(settings, MULTILINGUAL_MODEL, device)
    # Without `config.tree`, each word takes its best head, cycles and all.
    if isinstance(model, MultiTaskLearning):
        task = _find_task(model, "ud", "dep")
        if not task:
            raise InputError("it has no dependency parser")
        model[task].config.tree = True
        analyse = _multi_task(model, settings, task, "dep" if task.startswith("ud") else task)
        return lambda lines: [_graph(*analysis) for analysis in analyse(lines)]
    _check_alone(model, settings, BiaffineDependencyParser, UniversalDependenciesParser)
    if isinstance(model, BiaffineDependencyParser) and model.use_pos:
        raise InputError("it needs tagged words; choose a multi-task model")
    model.config.tree = True
    predict = torch.no_grad()(model.predict)  # Calling the joint UD parser itself is a TypeError.
    return lambda lines: [_conll_graph(sentence) for sentence in predict(_words(lines))]


def load_constituents(settings: ParserSettings, device: str) -> Callable[[list[str]], list[Tree]]:
    if not (settings.model or is_language(settings.lang)):
        raise InputError("--lang chooses the model, so it must be a code such as en or zh")
    language = language_code(settings.lang)
    model = _load(settings, CONSTITUENCY_MODELS.get(language, MULTILINGUAL_MODEL), device)
    if isinstance(model, MultiTaskLearning):
        task = _find_task(model, "con")
        if not task:
            raise InputError("it has no constituency parser")
        analyse = _multi_task(model, settings, task, task)
        return lambda lines: [_tree(*analysis) for analysis in analyse(lines)]
    _check_alone(model, settings, CRFConstituencyParser)
    return lambda lines: [
        _tree(words, [None] * len(words), tree)
        for words, tree in zip(_words(lines), model(_words(lines)), strict=True)
    ]


def _load(settings: ParserSettings, default: str, device: str) -> Any:
    name = settings.model or default
    if folder := settings.folder:
        if not Path(folder, "config.json").is_file():
            raise InputError("the folder has no config.json")
        check_folder(Path(folder))
    elif name not in hanlp.pretrained.ALL:
        raise InputError("that is neither a folder nor a name in hanlp.pretrained.ALL")
    gpu = -1 if device == "cpu" else int(device.partition(":")[2])
    try:
        # If weights alone fail to load, HanLP tries again as the environment allows.
        with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="0"):
            return hanlp.load(name, verbose=False, devices=gpu)
    except ModuleNotFoundError as error:
        # HanLP's own error report needs pkg_resources, and hides the real error without it.
        if error.name == "pkg_resources" and error.__context__:
            raise error.__context__ from None
        raise


def _check_alone(model: Any, settings: ParserSettings, *kinds: type) -> None:
    if not isinstance(model, kinds):
        raise InputError(f"it is a {type(model).__name__}, not a parser of this kind")
    if not settings.pretokenized:
        raise InputError(_NO_TOKENISER)


def _find_task(model: Any, *kinds: str) -> str | None:
    """The first task of the first kind that the model has. `tok/fine` is of the kind `tok`."""
    names = model.config.task_names
    return next((name for kind in kinds for name in names if name.split("/")[0] == kind), None)


def _multi_task(
    model: Any, settings: ParserSettings, task: str, key: str
) -> Callable[[list[str]], list[_Analysis]]:
    """Run `task`, whose result is under `key`, with the tokeniser and a tagger."""
    tokeniser = _find_task(model, "tok")
    if not tokeniser and not settings.pretokenized:
        raise InputError(_NO_TOKENISER)
    tagger = task if task.startswith("ud") else _find_task(model, "pos", "ud")
    tasks = sorted({name for name in (tokeniser, tagger, task) if name})
    tags_key = "pos" if tagger and tagger.startswith("ud") else tagger

    def analyse(lines: list[str]) -> list[_Analysis]:
        if settings.pretokenized:
            words = _words(lines)
            document = model(words, tasks=tasks, skip_tasks="tok*" if tokeniser else None)
        else:
            document = model(lines, tasks=tasks)
            words = [[word.strip(" ") for word in row] for row in document[tokeniser]]
        tags = document[tags_key] if tags_key else [[None] * len(row) for row in words]
        return list(zip(words, tags, document[key], strict=True))

    return analyse


def _words(lines: list[str]) -> list[list[str]]:
    return [line.split(" ") for line in lines]


def _conll_graph(sentence: Any) -> Graph:
    tags = [word.get("upos") for word in sentence]
    return _graph([word.form for word in sentence], tags, [(w.head, w.deprel) for w in sentence])


def _graph(words: Sequence[str], tags: Sequence[str | None], arcs: Any) -> Graph:
    return Graph(
        words=tuple(words),
        heads=tuple(int(head) for head, _ in arcs),
        relations=tuple(relation for _, relation in arcs),
        tags=tuple(tag if tag and tag in _UPOS.split() else UNKNOWN_UPOS for tag in tags),
        tokens=tuple(Token(word, 1, True) for word in words),
    )


def _tree(words: Sequence[str], tags: Sequence[str | None], tree: Any) -> Tree:
    return flatten_tree(
        tree,
        lambda node: (node, ()) if isinstance(node, str) else (node.label(), node),
        words,
        tags,
    )
