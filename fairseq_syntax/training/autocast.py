"""--cpu-bf16: a CPU computes the training loss under bfloat16 autocast."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fairseq_syntax.errors import InputError

logger = logging.getLogger(__name__)

_CPU_INFO = Path("/proc/cpuinfo")


@contextmanager
def in_bfloat16(model: nn.Module, criterion: nn.Module) -> Iterator[Callable[..., Any]]:
    """For one training step, the criterion with its forward pass under autocast."""
    weight = next(model.parameters())
    if weight.device.type != "cpu":
        raise InputError("--cpu-bf16 is for a CPU: add --cpu, or use --amp on this device")
    if weight.dtype != torch.float32:
        raise InputError("--cpu-bf16 keeps the weights in float32: leave out --fp16 and --bf16")
    _warn_if_slow()

    def compute_loss(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return criterion(*args, **kwargs)

    # Under autocast, torch asks oneDNN for a bfloat16 LSTM even where oneDNN has none.
    backend: Any = torch.backends.mkldnn
    was_enabled = backend.enabled
    backend.enabled = was_enabled and _onednn_has_bfloat16()
    try:
        yield compute_loss
    finally:
        backend.enabled = was_enabled


def has_bfloat16_instructions() -> bool:
    """oneDNN also says yes where it only emulates them, so Linux's list is read if there is one."""
    if not _CPU_INFO.exists():
        return _onednn_has_bfloat16()
    return bool(re.search(r"\b(avx512_|amx_)?bf16\b", _CPU_INFO.read_text(errors="replace")))


@cache
def _onednn_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@cache
def _warn_if_slow() -> None:
    if not has_bfloat16_instructions():
        logger.warning(
            "this CPU has no bfloat16 instructions (AVX-512 BF16, AMX or Arm's BF16), "
            "so --cpu-bf16 is likely to slow training down; leave it out"
        )
