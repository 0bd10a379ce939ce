"""Lets a training run be resumed, however it ended."""

import functools
import shutil
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.file_io import PathManager
from fairseq.optim import FairseqOptimizer

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.writing import whole_file


def save_checkpoints_whole() -> None:
    """fairseq copies a checkpoint straight over checkpoint_last.pt, so a kill leaves half of one.

    It also answers a failed write by writing again, after the bytes of the first attempt.
    """
    save, copy = checkpoint_utils.torch_persistent_save, PathManager.copy

    @functools.wraps(save)
    def save_whole(obj: Any, filename: str, async_write: bool = False) -> None:
        if async_write or not PathManager.supports_rename(filename):
            return save(obj, filename, async_write)
        with whole_file(Path(filename)) as file:
            torch.save(obj, file)

    @functools.wraps(copy)
    def copy_whole(src_path: str, dst_path: str, overwrite: bool = False) -> Any:
        if not overwrite or not all(map(PathManager.supports_rename, (src_path, dst_path))):
            return copy(src_path, dst_path, overwrite)
        with open(src_path, "rb") as source, whole_file(Path(dst_path)) as file:
            shutil.copyfileobj(source, file)
        return dst_path

    checkpoint_utils.torch_persistent_save = save_whole
    PathManager.copy = staticmethod(copy_whole)


def explain_changed_parameters() -> None:
    """Resuming with other weights frozen ends in torch's complaint about parameter groups."""
    restore = FairseqOptimizer.load_state_dict

    @functools.wraps(restore)
    def restore_or_explain(*args: Any, **kwargs: Any) -> None:
        try:
            restore(*args, **kwargs)
        except ValueError as error:
            if "parameter group" not in str(error):
                raise
            raise InputError(
                "the checkpoint trained other weights than this run does, as when --freeze-bert "
                "has changed; pass --reset-optimizer"
            ) from error

    FairseqOptimizer.load_state_dict = restore_or_explain
