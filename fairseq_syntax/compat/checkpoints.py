"""Lets fairseq read its checkpoints on today's torch, without running code from them."""

import argparse
import functools
import pickle
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils

from fairseq_syntax.errors import InputError


def allow_checkpoint_types() -> None:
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
