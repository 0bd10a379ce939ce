"""The search flags of our commands. It imports neither torch nor fairseq, so --help is quick."""

from dataclasses import dataclass, field
from typing import Any

TREE_ORDERS = ("auto", "parallel", "left-to-right")


def _flag(default: Any, help: str, least: int | None = None) -> Any:
    return field(default=default, metadata={"help": help, "least": least})


@dataclass
class SearchFlags:
    """Those of fairseq's generation flags that every model takes, with its defaults."""

    beam: int = _flag(5, "default: 5", least=1)
    max_len_b: int = _flag(200, "most tokens (default: 200)", least=0)
    max_len_a: float = _flag(
        0, "and so many more for each of the source's (default: 2; 0 with --max-len-b)", least=0
    )
    min_len: int = _flag(1, "fewest tokens (default: 1)", least=0)
    match_source_len: bool = _flag(False, "as many tokens as the source has")
    lenpen: float = _flag(1, "length penalty (default: 1)")
    unnormalized: bool = _flag(False, "do not divide scores by the length")
    unkpen: float = _flag(0, "penalty for <unk> (default: 0)")
    temperature: float = _flag(1.0, "default: 1")
    sampling: bool = _flag(False, "draw translations at random")
    sampling_topk: int = _flag(-1, "from the N likeliest choices")
    sampling_topp: float = _flag(-1.0, "from the likeliest choices that sum to X")
    no_repeat_ngram_size: int = _flag(0, "no run of N tokens comes twice", least=0)
    diverse_beam_groups: int = _flag(-1, "groups for diverse beam search, as in fairseq")
    diverse_beam_strength: float = _flag(0.5, "how strongly those groups differ")
    diversity_rate: float = _flag(-1.0, "for diverse siblings search, as in fairseq")


@dataclass
class TreeSearchFlags:
    """What we add to them. Only a task can put these on fairseq's command line."""

    tree_order: str = _flag("auto", "for a tree decoder: auto, parallel or left-to-right")
    tree_beam: int = _flag(
        4, "its partial trees for each hypothesis (default: 4); 0 asks the next-word head", least=0
    )
    no_template_edits: bool = _flag(False, "never meet a template by editing a plain translation")
    max_tree_depth: int = _flag(64, "depth limit of trees (default: 64, or as trained)", least=1)
    distinct_shapes: bool = _flag(False, "list the best hypothesis for each top of the tree")
