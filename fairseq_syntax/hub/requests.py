"""Checks the arguments of `Translator.translate`, so that a mistake is always an InputError."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from numbers import Integral
from typing import Any

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.generation.options import TREE_FLAGS, SearchOptions
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.io.lines import check_unicode, compose, split_words
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask
from fairseq_syntax.tasks.checks import require_trees
from fairseq_syntax.tasks.decoding.steering_flags import FLAGS, check_together

Source = str | Graph

_BATCH_TOKENS = 4_000  # Of the sources in a batch,
_BEAM_TOKENS = 20_000  # and of their copies for each hypothesis.
_BEAM_SCORES = 2**24  # The scores of a step: one for each hypothesis and word.
_ONE_PASS_TOKENS = 500  # With no search steps to share, a larger batch only adds padding.
_TOKENS_PER_SOURCE_TOKEN = 2  # That an output may have, beyond fairseq's 200.
# Only fairseq's commands act on these, or only for other kinds of model.
_NO_EFFECT = (
    *("prefix_size", "score_reference", "sacrebleu", "replace_unk", "print_step"),
    *("lm_", "iter_decode_", "retain_", "decoding_format", "eos_token"),
)


@dataclass(frozen=True)
class GivenText(Steering):
    """A prefix or a whole translation, with the `text` that its pieces may not spell exactly."""

    text: str = ""


def steer(task: SyntaxTask, kind: str, text: str | Tree, depth: int | None = None) -> Steering:
    """As `task.steer`, but given words keep their text."""
    steering = task.steer(kind, text, depth)
    return GivenText(**vars(steering), text=str(text)) if steering.leaves else steering


@dataclass(frozen=True)
class Request:
    """How to search, and the most source tokens and sentences that a batch may hold."""

    options: SearchOptions
    max_tokens: int
    batch_size: int

    @classmethod
    def of(cls, task: SyntaxTask, given: Mapping[str, Any], n: int) -> "Request":
        """A list of `n` needs a beam that holds as many different sentences."""
        given = {name: value for name, value in given.items() if value is not None}
        tokens, size = (
            positive(x, given.pop(x)) if x in given else 0 for x in ("max_tokens", "batch_size")
        )
        defaults = {flag.name: flag.default for flag in fields(SearchOptions)}
        for name, value in given.items():
            if name == "nbest" or name not in defaults:
                raise InputError(f"translate has no option {name!r}")
            if name.startswith(_NO_EFFECT) and value != defaults[name]:
                raise InputError(f"{flag_name(name)} works with fairseq's own commands only")
            if name in TREE_FLAGS:
                require_trees(task.needs, name, flag_name(name))
        given["print_alignment"] = "hard" if given.get("print_alignment") else None
        given["constraints"] = "unordered" if given.get("constraints") else None
        if "max_len_b" not in given:
            given.setdefault("max_len_a", _TOKENS_PER_SOURCE_TOKEN)
        if n:
            beam = max(n, task.search_options(given).beam)
            given |= {"beam": beam, "nbest": beam}
        options = task.search_options(given)
        if not (tokens or size):
            size = max(_BEAM_SCORES // (options.beam * len(task.target_dictionary)), 1)
            tokens = min(_BATCH_TOKENS, _BEAM_TOKENS // options.beam + 1)
            if _parses_in_one_pass_on_a_cpu(task):
                tokens = _ONE_PASS_TOKENS
        return cls(options, tokens, size)


def _parses_in_one_pass_on_a_cpu(task: SyntaxTask) -> bool:
    if not (task.is_parsing and task.needs & Needs.TARGET_TAGS):
        return False
    return all(next(model.parameters()).is_cpu for model in task.models)


def positive(name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} must be a whole number above 0, not {value!r}")
    return int(value)


def list_sources(sentences: object) -> list[Source]:
    listed = [sentences] if isinstance(sentences, Source) else _listed("sentences", sentences)
    for index, sentence in enumerate(listed):
        if not isinstance(sentence, Source):
            raise InputError(f"sentences[{index}] must be text or a Graph, not {sentence!r:.40}")
    return listed


def take_steering(task: SyntaxTask, count: int, options: dict[str, Any]) -> list[Steering]:
    """Take the steering of `count` sentences out of `options`, and check all of it."""
    kinds = dict.fromkeys(FLAGS.values())
    given = {kind: texts for kind in kinds if (texts := options.pop(kind, None)) is not None}
    depth = options.pop("template_depth", None)
    check_together({kind: kind for kind in given}, depth, "template_depth")
    lists = [_steer_each(task, kind, texts, count, depth) for kind, texts in given.items()]
    if len(lists) < 2:
        return lists[0] if lists else []
    steering = []
    for index, (template, prefix) in enumerate(zip(*lists)):
        try:
            steering.append(template.with_prefix(prefix))
        except InputError as error:
            raise InputError(f"sentences[{index}]: {error}") from None
    return steering


def _steer_each(
    task: SyntaxTask, kind: str, given: object, count: int, depth: int | None
) -> list[Steering]:
    steering = []
    if kind != "translation":
        require_trees(task.needs, kind, f"a {kind}")
    is_shared = isinstance(given, str | Tree)
    texts = [given] if is_shared else _listed(kind, given)
    if not is_shared and len(texts) != count:
        raise InputError(f"{kind} has {len(texts)} items for {count} sentences")
    for index, text in enumerate(texts):
        try:
            if not isinstance(text, str | Tree | None if kind == "template" else str | None):
                raise InputError(f"expected text, found {text!r:.40}")
            steering.append(steer(task, kind, text or "", depth))
        except InputError as error:
            raise InputError(f"{kind if is_shared else f'{kind}[{index}]'}, {error}") from None
    return steering * count if is_shared else steering


def list_terms(constraints: object, count: int) -> list[list[str]]:
    """Each sentence's terms, from a term, a list of them for all, or such a list for each."""
    listed = [constraints] if isinstance(constraints, str) else _listed("constraints", constraints)
    if all(isinstance(term, str) for term in listed):
        listed = [listed] * count
    lists = [[x] if isinstance(x, str) else _listed("constraints", x or ()) for x in listed]
    if len(lists) != count or not all(isinstance(term, str) for terms in lists for term in terms):
        raise InputError(
            f"constraints must be terms, or a list of them for each of {count} sentences"
        )
    check_unicode("".join(chain(*lists)))
    return [[" ".join(split_words(compose(x))) for x in own if x.strip()] for own in lists]


def _listed(name: str, items: object) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, bytes | Mapping | set | frozenset):
        raise InputError(f"{name} must be text or a list, not {items!r:.40}")
    return [*items]
