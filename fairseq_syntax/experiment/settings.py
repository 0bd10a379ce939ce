"""The settings of `fairseq-syntax experiment`, and the training flags of each system."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError

BASELINES = {
    **dict.fromkeys(("seq2drnn", "seq2drnn_sync", "seq2drnn_attn"), "lstm"),
    **dict.fromkeys(("seq2drnn_transformer", "syntax_transformer"), "transformer"),
    **dict.fromkeys(("sgbc", "sgbd"), "bert_transformer"),
}


def _both_sides(*flags: str) -> str:
    return " ".join(f"--{side}-{flag}" for side in ("encoder", "decoder") for flag in flags)


_SMALL = "layers 2", "embed-dim 128", "ffn-embed-dim 256", "attention-heads 4"
# By baseline and size: the default rate and the flags that a system shares with its baseline.
_SHARED = {
    ("lstm", "small"): (5e-3, _both_sides("layers 1", "embed-dim 128", "hidden-size 128")),
    ("lstm", "base"): (2e-3, _both_sides("layers 2", "embed-dim 256") + " --dropout 0.2"),
    ("transformer", "small"): (3e-3, _both_sides(*_SMALL, "normalize-before")),
    ("transformer", "base"): (5e-4, _both_sides("normalize-before")),
    ("bert_transformer", "small"): (4e-3, " ".join(f"--decoder-{flag}" for flag in _SMALL)),
    ("bert_transformer", "base"): (5e-4, ""),
}
_OWN = {
    ("lstm", "small"): "--encoder-bidirectional --decoder-out-embed-dim 128",
    ("lstm", "base"): "--encoder-bidirectional --decoder-out-embed-dim 256",
    ("seq2drnn_transformer", "small"): "--tree-hidden-size 128",
    ("sgbc", "small"): "--gat-heads 4",
    ("sgbd", "small"): "--gat-heads 4",
}
_SMALL_LSTM_RATE = 1e-2


class System(NamedTuple):
    arch: str
    is_control: bool = False

    @property
    def name(self) -> str:
        return f"{self.arch}_control" if self.is_control else self.arch

    @property
    def baseline(self) -> str:
        return BASELINES.get(self.arch, self.arch)

    @property
    def criterion(self) -> str:
        if self.arch == "syntax_transformer":
            return "syntax_cross_entropy"
        return "tree_cross_entropy" if "seq2drnn" in self.arch else "label_smoothed_cross_entropy"

    @property
    def has_real_trees(self) -> bool:
        return self.criterion != "label_smoothed_cross_entropy" and not self.is_control

    def default_rate(self, size: str) -> float:
        is_small_lstm = (self.arch, size) == ("lstm", "small")
        return _SMALL_LSTM_RATE if is_small_lstm else _SHARED[self.baseline, size][0]

    def flags(self, size: str) -> str:
        """Those of fairseq-train that choose its model and its loss."""
        shape = f"{_SHARED[self.baseline, size][1]} {_OWN.get((self.arch, size), '')}"
        flags = f"--arch {self.arch} --criterion {self.criterion} {shape}"
        if "--dropout" not in shape:
            flags += " --dropout 0.1"
        if self.is_control:
            is_graph = self.baseline == "bert_transformer"
            flags += " --graph-control random" if is_graph else " --syntax-control"
        return flags


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of the same name; `--help` describes them."""

    source_lang: str
    target_lang: str
    trainpref: str
    validpref: str
    testpref: str
    output: Path
    systems: list[str]
    seeds: list[int]
    lr: list[float]
    max_epoch: int
    size: str
    batch_size: int
    vocab_size: int
    source_parser: str | None
    target_parser: str | None
    target_dependencies: bool
    bert: str | None
    jobs: int
    slurm: list[str] | None
    dry_run: bool
    train_flags: list[str]

    @property
    def baseline(self) -> str:
        return System(self.systems[0]).baseline

    def all_systems(self) -> list[System]:
        """The baseline, those that were named, and the first one's control."""
        named = [System(arch) for arch in dict.fromkeys(self.systems) if arch != self.baseline]
        if other := next((x for x in named if x.baseline != self.baseline), None):
            raise InputError(
                f"--systems {self.systems[0]} and {other.arch} have different baselines, "
                f"{self.baseline} and {other.baseline}; give each its own command and folder"
            )
        if not named:
            raise InputError(f"--systems needs a model to compare with {self.baseline}")
        return [System(self.baseline), *named, System(named[0].arch, is_control=True)]
