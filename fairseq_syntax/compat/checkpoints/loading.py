"""Lets fairseq read its checkpoints, without running code from them."""

import argparse
import pickle
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed_utils

from fairseq_syntax.compat.checkpoints import inert
from fairseq_syntax.compat.checkpoints.settings import check_settings, drop_retired_flags
from fairseq_syntax.compat.repairs import Function, repair
from fairseq_syntax.errors import InputError


def guard_torch_load() -> None:
    """torch loads weights only, but checkpoints also hold a Namespace and numpy meters.

    Those types are allowed while fairseq reads a checkpoint, and at no other time. Anything else is
    refused, even where the environment turns torch's guard off.
    """
    if torch.__version__ < "2.6":
        raise InputError('an older torch can run code from a checkpoint: pip install "torch>=2.6"')
    checkpoint_utils.torch = _GuardedTorch()


class _GuardedTorch:
    """torch, as fairseq's loaders see it. They take no options for `torch.load`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def load(self, file: BinaryIO, map_location: Any) -> Any:
        try:
            with _harmless_types():
                state = torch.load(file, map_location, weights_only=True)
            return state | {k: inert.plain_values(state[k]) for k in ("cfg", "args") if k in state}
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{file.name} is damaged, or holds more than weights and settings; "
                "it was not loaded, since that could run code"
            ) from error
        except Exception as error:  # torch has many for a file that is cut short.
            raise InputError(f"{file.name} is damaged, or is not a fairseq checkpoint") from error


@repair(checkpoint_utils, "load_checkpoint_to_cpu", "checkpoints load, and run no code")
@repair(checkpoint_utils, "load_ema_from_checkpoint", "checkpoints load, and run no code")
def load_and_check(load: Function, path: str, *args: Any, **kwargs: Any) -> Any:
    try:
        state = load(path, *args, **kwargs)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a fairseq checkpoint") from error
    check_settings([state.get("cfg"), state.get("args")], path)
    drop_retired_flags(state)
    return state


@repair(distributed_utils, "_broadcast_object_slow", "a run on several processes can resume")
def broadcast(send: Function, obj: Any, src_rank: int, group: Any, dist_device: Any) -> Any:
    """The first process sends the others the checkpoint, and they read it as a stranger's file.

    It has been checked by then, and holds objects that fairseq has built from it.
    """
    if distributed_utils.use_xla():
        return send(obj, src_rank, group, dist_device)
    objects = [obj]
    torch.distributed.broadcast_object_list(objects, src_rank, group, dist_device)
    return objects[0]


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint's contents, on the CPU. One that holds code is refused."""
    return checkpoint_utils.load_checkpoint_to_cpu(str(path))


def _harmless_types() -> AbstractContextManager[Any]:
    rebuilders: list[Any] = [np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
    harmless: list[Any] = [
        argparse.Namespace,
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?ilqefd"},
        # numpy 2 moved these, and a checkpoint may come from either side of that.
        *((f, f"numpy.{m}.multiarray.{f.__name__}") for f in rebuilders for m in ("core", "_core")),
        *((inert.Inert, name) for name in inert.NAMES),
    ]
    allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([t for t in harmless if t not in allowed])
