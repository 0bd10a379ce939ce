"""The options of a search: one type for fairseq's commands, for ours, and for Python."""

import math
from collections.abc import Sequence
from dataclasses import Field, dataclass, fields, replace
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.generation.flags import TREE_ORDERS, SearchFlags, TreeSearchFlags

Score = TypeVar("Score", Tensor, float)

NEEDS_TERMS = "--constraints needs terms: see fairseq-interactive, or translate"

TREE_FLAGS = [flag.name for flag in fields(TreeSearchFlags)]
_TAKEN_BY_TREES = {
    *(flag.name for flag in fields(SearchFlags)),
    *("print_alignment", "prefix_size", "score_reference", "constraints"),
    # fairseq's commands act on these themselves, or they turn off something that we never use.
    *("_name", "nbest", "sacrebleu", "no_seed_provided", "no_beamable_mm"),
}
# fairseq would refuse two of these, or ignore the later one.
_STRATEGIES = ("sampling", "diverse_beam_groups", "diversity_rate", "constraints")


@dataclass
class SearchOptions(TreeSearchFlags, SearchFlags, GenerationConfig):
    """Each field is the flag of the same name, with its default and meaning."""

    max_target_positions: int = 1024

    def __post_init__(self) -> None:
        check_flags(self)
        if self.min_len >= self.max_target_positions:
            raise InputError(f"--min-len {self.min_len} is more than --max-target-positions")

    @classmethod
    def from_fairseq(cls, args: Any, **task_flags: Any) -> "SearchOptions":
        """Read a GenerationConfig, a Namespace or a dict, which overrides the task's flags."""
        given = dict(args) if hasattr(args, "keys") else vars(args)
        if unknown := sorted(given.keys() - {flag.name for flag in fields(cls)}):
            raise InputError(f"there is no generation flag {flag_name(unknown[0])}")
        return cls(**task_flags | given)

    def but(self, **changes: Any) -> "SearchOptions":
        return replace(self, **changes)

    def blocks(self, tokens: Sequence[int]) -> bool:
        """Whether they have a repeat that --no-repeat-ngram-size forbids."""
        ngrams = [*zip(*(tokens[start:] for start in range(self.no_repeat_ngram_size)))]
        return len({*ngrams}) < len(ngrams)

    def check_for_trees(self) -> None:
        """Refuse the flags that the tree search would ignore."""
        for name, default in vars(GenerationConfig()).items():
            if name not in _TAKEN_BY_TREES and getattr(self, name) != default:
                raise InputError(f"tree models do not support {flag_name(name)}")
        if self.nbest > self.beam:
            raise InputError(f"--nbest {self.nbest} needs a --beam at least as large")

    def leaf_limits(self, source_lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The fewest and the most leaves [B] for sources of these lengths [B]."""
        fewest = source_lengths.new_full(source_lengths.shape, max(self.min_len, 1))
        most = (self.max_len_a * source_lengths.double() + self.max_len_b).long()
        if self.match_source_len:
            fewest = most = (source_lengths - 1).clamp(min=1)
        return fewest, most.clamp(max=self.max_target_positions - 1)

    def normalise(self, score: Score, leaves: Tensor | int) -> Score:
        """The final score. As in fairseq, the length counts the end-of-sentence."""
        divisor: Any = (leaves + 1) ** float(self.lenpen)
        return score if self.unnormalized else score / divisor


def check_flags(args: Any) -> None:
    """Refuse the values that no search can take. `args` has any of SearchOptions' fields."""
    given = SimpleNamespace()
    for flag in fields(SearchOptions):
        setattr(given, flag.name, value := getattr(args, flag.name, flag.default))
        if problem := _problem(flag, value):
            raise InputError(f"{flag_name(flag.name)} must be {problem}, not {value!r}")
    chosen = [name for name in _STRATEGIES if getattr(given, name) not in (None, 0, -1)]
    if len(chosen) > 1:
        raise InputError(f"{flag_name(chosen[0])} and {flag_name(chosen[1])} exclude each other")
    if not given.sampling and (given.sampling_topk > 0 or given.sampling_topp > 0):
        raise InputError("--sampling-topk and --sampling-topp need --sampling")
    if given.diverse_beam_groups > 0 and given.beam % given.diverse_beam_groups:
        raise InputError("--beam must be a multiple of --diverse-beam-groups")
    if given.min_len > given.max_len_b and not (given.max_len_a or given.match_source_len):
        raise InputError(f"--min-len {given.min_len} is more than --max-len-b")


def _problem(flag: Field, value: Any) -> str | None:
    """What the value should have been, if it is not."""
    if flag.name == "tree_order":
        return None if str(value) in TREE_ORDERS else f"one of {', '.join(TREE_ORDERS)}"
    if flag.type is bool:
        return None if isinstance(value, Integral | np.bool_ | None) else "True or False"
    if flag.type not in (int, float):
        return None
    if not isinstance(value, Integral if flag.type is int else Real) or isinstance(value, bool):
        return "a whole number" if flag.type is int else "a number"
    if not math.isfinite(number := float(value)) and (flag.name, number) != ("unkpen", math.inf):
        return "a finite number"
    least = flag.metadata.get("least")
    if number <= 0 and (least == 1 or flag.name in ("nbest", "temperature")):
        return "above 0"
    return "0 or more" if least == 0 and number < 0 else None
