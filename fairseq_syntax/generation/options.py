"""The options of a search: one type for fairseq's commands, for ours, and for Python."""

from dataclasses import dataclass, field, fields
from typing import Any

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from fairseq_syntax.errors import InputError, flag_name

TreeOrder: Any = ChoiceEnum(["auto", "parallel", "left-to-right"])

_TAKEN_BY_TREES = {
    *("beam", "lenpen", "unnormalized", "unkpen", "temperature", "print_alignment"),
    *("min_len", "max_len_a", "max_len_b", "match_source_len", "prefix_size", "score_reference"),
    *("sampling", "sampling_topk", "sampling_topp"),
    # fairseq's commands act on these themselves, or they turn off something that we never use.
    *("_name", "nbest", "sacrebleu", "no_seed_provided", "no_beamable_mm"),
}


@dataclass
class TreeSearchFlags(FairseqDataclass):
    """What we add to fairseq's generation flags. Only a task can put them on its command line."""

    tree_order: TreeOrder = field(
        default="auto", metadata={"help": "order of decoding; auto is parallel where it can be"}
    )
    leaf_reward: float = field(
        default=0.75,
        metadata={"help": "how much beam search favours trees that promise more leaves"},
    )
    max_tree_depth: int = field(default=64, metadata={"help": "depth limit of decoded trees"})
    distinct_sentences: bool = field(
        default=False, metadata={"help": "merge the hypotheses that share their words"}
    )


TREE_FLAGS = [flag.name for flag in fields(TreeSearchFlags) if flag.name != "_name"]


@dataclass
class SearchOptions(TreeSearchFlags, GenerationConfig):
    """Each field is the flag of the same name, with its default and meaning."""

    max_target_positions: int = 1024

    def __post_init__(self) -> None:
        for name in ("beam", "temperature", "max_tree_depth"):
            if getattr(self, name) <= 0:
                raise InputError(f"{flag_name(name)} must be above 0, not {getattr(self, name)}")
        if str(self.tree_order) not in TreeOrder.__members__:
            raise InputError(f"--tree-order must be one of {', '.join(TreeOrder.__members__)}")
        if not self.sampling and (self.sampling_topk > 0 or self.sampling_topp > 0):
            raise InputError("--sampling-topk and --sampling-topp need --sampling")
        longest = self.max_target_positions - 1
        if self.min_len > (longest if self.max_len_a else min(longest, self.max_len_b)):
            raise InputError(
                f"--min-len {self.min_len} is more than --max-len-b or --max-target-positions"
            )

    @classmethod
    def from_fairseq(cls, args: Any, **task_flags: Any) -> "SearchOptions":
        """Read a GenerationConfig, a Namespace or a dict, which overrides the task's flags."""
        given = dict(args) if hasattr(args, "keys") else vars(args)
        if unknown := sorted(given.keys() - {flag.name for flag in fields(cls)}):
            raise InputError(f"there is no generation flag {flag_name(unknown[0])}")
        return cls(**task_flags | given)

    def check_for_trees(self) -> None:
        """Refuse the flags that the tree search would ignore."""
        for name, default in vars(GenerationConfig()).items():
            if name not in _TAKEN_BY_TREES and getattr(self, name) != default:
                raise InputError(f"tree models do not support {flag_name(name)}")
        if self.nbest > self.beam:
            raise InputError(f"--nbest {self.nbest} needs a --beam at least as large")

    def normalise(self, score: Tensor, leaves: Tensor) -> Tensor:
        """The final score. As in fairseq, the length counts the end-of-sentence."""
        return score if self.unnormalized else score / (leaves + 1) ** self.lenpen
