"""The systems that an experiment can compare, and the training flags of each."""

import re
from typing import NamedTuple

from fairseq_syntax.errors import InputError

BASELINES = {
    **dict.fromkeys(("seq2drnn", "seq2drnn_sync", "seq2drnn_attn"), "lstm"),
    **dict.fromkeys(("seq2drnn_transformer", "syntax_transformer"), "transformer"),
    **dict.fromkeys(("sgbc", "sgbd"), "bert_transformer"),
}


def _sizes(*flags: str, sides: tuple[str, ...] = ("encoder", "decoder")) -> str:
    return " ".join(f"--{side}-{flag}" for side in sides for flag in flags)


_SMALL = "layers 2", "embed-dim 128", "ffn-embed-dim 256", "attention-heads 4"
# By baseline and size: the default rate, the dropout and the shape that its systems share.
_SHARED = {
    ("lstm", "small"): (5e-3, 0.1, _sizes("layers 1", "embed-dim 128", "hidden-size 128")),
    ("lstm", "base"): (2e-3, 0.2, _sizes("layers 2", "embed-dim 256")),
    ("transformer", "small"): (3e-3, 0.1, _sizes(*_SMALL, "normalize-before")),
    ("transformer", "base"): (5e-4, 0.1, _sizes("normalize-before")),
    ("bert_transformer", "small"): (4e-3, 0.1, _sizes(*_SMALL, sides=("decoder",))),
    ("bert_transformer", "base"): (5e-4, 0.1, ""),
}
_OWN_RATES = {("seq2drnn_attn", "small"): 2.5e-3}
_OWN_FLAGS = {
    ("seq2drnn_transformer", "small"): "--tree-hidden-size 128",
    ("sgbc", "small"): "--gat-heads 4",
    ("sgbd", "small"): "--gat-heads 4",
}
_CRITERIA = {arch: "tree_cross_entropy" for arch in BASELINES if arch.startswith("seq2drnn")}
_CRITERIA["syntax_transformer"] = "syntax_cross_entropy"


class System(NamedTuple):
    arch: str
    size: str
    is_control: bool = False

    @property
    def name(self) -> str:
        return f"{self.arch}_control" if self.is_control else self.arch

    @property
    def has_real_trees(self) -> bool:
        return self.arch in _CRITERIA and not self.is_control

    @property
    def default_rate(self) -> float:
        return _OWN_RATES.get(self[:2], _SHARED[baseline_of(self.arch), self.size][0])

    def flags(self, added: str) -> str:
        """Those of fairseq-train that choose its model and its loss. The user's are `added`."""
        _, dropout, shape = _SHARED[baseline_of(self.arch), self.size]
        criterion = _CRITERIA.get(self.arch, "label_smoothed_cross_entropy")
        flags = f"--arch {self.arch} --criterion {criterion} {shape} {_OWN_FLAGS.get(self[:2], '')}"
        if self.arch == "lstm":  # Its tied embeddings need both of these widths to agree.
            width = re.findall(r"--decoder-embed-dim[ =](\S+)", f"{flags} {added}")[-1]
            flags += f" --encoder-bidirectional --decoder-out-embed-dim {width}"
        if self.is_control:
            flags += " --syntax-control" if self.arch in _CRITERIA else " --graph-control random"
        return " ".join(f"{flags} --dropout {dropout}".split())


def baseline_of(arch: str) -> str:
    return BASELINES.get(arch, arch)


def line_up(archs: list[str], size: str) -> list[System]:
    """The baseline, the systems that were named, and the first one's control."""
    if len(baselines := [*dict.fromkeys(map(baseline_of, archs))]) > 1:
        raise InputError(f"--systems must share a baseline, but have {' and '.join(baselines)}")
    systems = [System(arch, size) for arch in dict.fromkeys(baselines + archs)]
    if len(systems) == 1:
        raise InputError(f"--systems needs a model to compare with {baselines[0]}")
    return [*systems, systems[1]._replace(is_control=True)]
