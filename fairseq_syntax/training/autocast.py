"""--cpu-bf16: a CPU computes the training loss under bfloat16 autocast."""

import logging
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

    # Under autocast, torch asks oneDNN for a bfloat16 LSTM even where oneDNN has none.
    backend: Any = torch.backends.mkldnn
    was_enabled = backend.enabled
    backend.enabled &= backend.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    try:
        yield torch.autocast("cpu", torch.bfloat16)(criterion)
    finally:
        backend.enabled = was_enabled


@cache
def _warn_if_slow() -> None:
    """oneDNN does not say whether it only emulates the instructions, but Linux does."""
    if _CPU_INFO.exists() and b"bf16" not in _CPU_INFO.read_bytes():
        logger.warning("this CPU has no bfloat16 instructions, so --cpu-bf16 may slow training")
