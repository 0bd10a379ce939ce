"""Repairs that fairseq 0.12 needs on today's torch, each with its reason.

None changes what a model computes. The repair that must run before fairseq is imported is the
top-level module `fairseq_syntax_startup`.
"""

import argparse
import functools
import pickle
from typing import Any

import numpy as np
import torch

from fairseq_syntax.errors import InputError

try:
    from fairseq import checkpoint_utils
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
except ModuleNotFoundError as error:
    if error.name != "fairseq":
        raise
    raise InputError("fairseq is missing: pip install --no-deps fairseq==0.12.2") from None


@functools.cache
def apply_repairs() -> None:
    """Apply every repair that the installed versions need, once."""
    _allow_checkpoint_types()
    _avoid_private_encoder_kernel()


def _allow_checkpoint_types() -> None:
    """torch 2.6 loads weights only, but checkpoints also hold a Namespace and numpy meters.

    Those types are allowed while fairseq reads a checkpoint, and at no other time.
    """
    if not hasattr(torch.serialization, "safe_globals"):
        return
    harmless: list[Any] = [
        argparse.Namespace,
        np.ndarray,
        np.dtype,
        np.zeros(1).__reduce__()[0],
        np.float64(0).__reduce__()[0],
        *{type(np.dtype(code)) for code in "?ilqefd"},
    ]
    load = checkpoint_utils.load_checkpoint_to_cpu

    @functools.wraps(load)
    def load_with_harmless_types(path: str, *args: Any, **kwargs: Any) -> Any:
        allowed = torch.serialization.get_safe_globals()
        try:
            with torch.serialization.safe_globals([t for t in harmless if t not in allowed]):
                return load(path, *args, **kwargs)
        except (RuntimeError, EOFError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or is not a fairseq checkpoint") from error
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is not a checkpoint, or holds more than weights and settings; "
                "it was not loaded, since that could run code"
            ) from error

    checkpoint_utils.load_checkpoint_to_cpu = load_with_harmless_types


def _avoid_private_encoder_kernel() -> None:
    """At inference, 0.12.2's encoder layer calls a torch kernel whose signature has changed."""
    build = TransformerEncoderLayerBase.__init__

    @functools.wraps(build)
    def build_without_kernel(layer: Any, *args: Any, **kwargs: Any) -> None:
        build(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    TransformerEncoderLayerBase.__init__ = build_without_kernel
