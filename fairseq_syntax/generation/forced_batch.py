"""A batch whose outputs are given, for teacher forcing."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairseq.data import Dictionary
from fairseq.data.data_utils import collate_tokens
from torch import Tensor


def with_targets(
    sample: Mapping[str, Any], targets: Sequence[Tensor], words: Dictionary
) -> dict[str, Any]:
    """The batch as in training. Each target is [T], and ends with an end-of-sentence."""
    like = sample["net_input"]["src_tokens"]
    target, previous = (
        collate_tokens(targets, words.pad(), words.eos(), move_eos_to_beginning=moves).to(like)
        for moves in (False, True)
    )
    net_input = sample["net_input"] | {"prev_output_tokens": previous}
    return {**sample, "net_input": net_input, "target": target}
