"""Lets fairseq read its checkpoints on any torch, without running code from them."""

import argparse
import functools
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed_utils

from fairseq_syntax.compat.pickles import check_harmless
from fairseq_syntax.compat.retired_flags import drop_retired_flags
from fairseq_syntax.compat.settings import check_settings
from fairseq_syntax.errors import InputError

_is_our_load = ContextVar("is_our_load", default=False)


def allow_checkpoint_types() -> None:
    """torch 2.6 loads weights only, but checkpoints also hold a Namespace and numpy meters.

    Those types are allowed while fairseq reads a checkpoint, and at no other time. Anything else is
    refused on an older torch too, and where fairseq turns torch's guard off.
    """
    for name in ("load_checkpoint_to_cpu", "load_ema_from_checkpoint"):
        setattr(checkpoint_utils, name, _guarded(getattr(checkpoint_utils, name)))


def _guarded(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def load_with_harmless_types(path: str, *args: Any, **kwargs: Any) -> Any:
        with _refusing(path, "a fairseq checkpoint"):
            if os.path.isfile(path) and (_is_our_load.get() or not _user_trusts_pickles()):
                check_harmless(path)
            with _harmless_types():
                state = load(path, *args, **kwargs)
        if _is_our_load.get():
            check_settings([state.get("cfg"), state.get("args")], path)
        drop_retired_flags(state)
        return state

    return load_with_harmless_types


def share_checkpoints() -> None:
    """The first process sends the others the checkpoint, and they read it as a stranger's file.

    It has been checked by then, and holds objects that fairseq has built from it.
    """
    send = distributed_utils._broadcast_object_slow

    @functools.wraps(send)
    def broadcast(obj: Any, src_rank: int, group: Any, dist_device: torch.device) -> Any:
        if distributed_utils.use_xla():
            return send(obj, src_rank, group, dist_device)
        objects = [obj]
        torch.distributed.broadcast_object_list(objects, src_rank, group, dist_device)
        return objects[0]

    distributed_utils._broadcast_object_slow = broadcast


@contextmanager
def without_code() -> Iterator[None]:
    """Within this, any checkpoint that fairseq reads may come from anyone."""
    token = _is_our_load.set(True)
    try:
        yield
    finally:
        _is_our_load.reset(token)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint's contents, on the CPU. One that holds code is refused."""
    with without_code():
        return checkpoint_utils.load_checkpoint_to_cpu(str(path))


def check_weights_in(folder: Path, *patterns: str) -> None:
    """Refuse code in what BERT or a parser will load from a folder.

    Their libraries ask torch for weights only, which has holes before torch 2.6.
    """
    if torch.__version__ < "2.6":
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            with _refusing(path, "a file of weights"):
                check_harmless(str(path))


@contextmanager
def _refusing(path: str | Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, EOFError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not {kind}") from error
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not a checkpoint, or holds more than weights and settings; "
            "it was not loaded, since that could run code"
        ) from error


def _user_trusts_pickles() -> bool:
    """torch's own switch, with the values that it takes."""
    switch = os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "")
    return switch.lower() in ("1", "y", "yes", "true")


def _harmless_types() -> AbstractContextManager[Any]:
    if torch.__version__ < "2.6":
        return nullcontext()
    rebuilders: list[Any] = [np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
    harmless: list[Any] = [
        argparse.Namespace,
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?ilqefd"},
        # numpy 2 moved these, and a checkpoint may come from either side of that.
        *((f, f"numpy.{m}.multiarray.{f.__name__}") for f in rebuilders for m in ("core", "_core")),
    ]
    allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([t for t in harmless if t not in allowed])
