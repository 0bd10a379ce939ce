"""fairseq's generation flags as the tree generator takes them. None is ignored."""

from dataclasses import dataclass, fields
from typing import Any

from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from fairseq_syntax.errors import InputError, flag_name

# Flags that fairseq's commands act on themselves, or that turn off something we never use.
_NOT_FOR_THE_GENERATOR = {"_name", "nbest", "sacrebleu", "no_seed_provided", "no_beamable_mm"}


@dataclass(frozen=True)
class SearchOptions:
    """Each field is the flag of the same name, with fairseq's default and meaning."""

    beam: int = 5
    lenpen: float = 1.0
    unnormalized: bool = False
    unkpen: float = 0.0
    min_len: int = 1
    max_len_a: float = 0.0
    max_len_b: int = 200
    match_source_len: bool = False
    temperature: float = 1.0
    sampling: bool = False
    sampling_topk: int = -1
    sampling_topp: float = -1.0
    print_alignment: str | None = None
    score_reference: bool = False
    # These are flags of the task, but for the last.
    tree_order: str = "auto"
    leaf_reward: float = 0.75
    max_tree_depth: int = 64
    max_target_positions: int = 1024
    distinct_sentences: bool = False
    prefix_size: int = 0

    def __post_init__(self) -> None:
        for name in ("beam", "temperature", "max_tree_depth"):
            if getattr(self, name) <= 0:
                raise InputError(f"{flag_name(name)} must be above 0, not {getattr(self, name)}")
        if not self.sampling and (self.sampling_topk > 0 or self.sampling_topp > 0):
            raise InputError("--sampling-topk and --sampling-topp need --sampling")
        longest = self.max_target_positions - 1
        if self.min_len > (longest if self.max_len_a else min(longest, self.max_len_b)):
            raise InputError(
                f"--min-len {self.min_len} is more than --max-len-b or --max-target-positions"
            )

    def normalise(self, score: Tensor, leaves: Tensor) -> Tensor:
        """The final score. As in fairseq, the length counts the end-of-sentence."""
        return score if self.unnormalized else score / (leaves + 1) ** self.lenpen

    @classmethod
    def from_fairseq(cls, args: Any, **task_flags: Any) -> "SearchOptions":
        """Read a GenerationConfig, or the Namespace of --eval-bleu-args."""
        given = dict(args) if hasattr(args, "keys") else vars(args)
        ours = {field.name for field in fields(cls)}
        defaults = vars(GenerationConfig())
        for name, value in given.items():
            is_default = name in defaults and value == defaults[name]
            if name not in ours | _NOT_FOR_THE_GENERATOR and not is_default:
                raise InputError(f"tree models do not support {flag_name(name)}")
        options = cls(**task_flags | {name: given[name] for name in ours & given.keys()})
        if given.get("nbest", 1) > options.beam:
            raise InputError(f"--nbest {given['nbest']} needs a --beam at least as large")
        return options
