"""Lets a training run be resumed, however it ended."""

import shutil
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.file_io import PathManager
from fairseq.optim import FairseqOptimizer

from fairseq_syntax.compat.repairs import Function, repair
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.writing import whole_file


@repair(checkpoint_utils, "torch_persistent_save", "a full disk leaves no half checkpoint")
def save_whole(save: Function, obj: Any, filename: str, async_write: bool = False) -> None:
    """fairseq answers a failed write by writing again, after the bytes of the first attempt."""
    if async_write or not PathManager.supports_rename(filename):
        return save(obj, filename, async_write)
    with whole_file(Path(filename)) as file:
        torch.save(obj, file)


@repair(PathManager, "copy", "a kill leaves no half checkpoint")
def copy_whole(copy: Function, src_path: str, dst_path: str, overwrite: bool = False) -> Any:
    """fairseq copies a checkpoint straight over checkpoint_last.pt."""
    if not overwrite or not all(map(PathManager.supports_rename, (src_path, dst_path))):
        return copy(src_path, dst_path, overwrite)
    with open(src_path, "rb") as source, whole_file(Path(dst_path)) as file:
        shutil.copyfileobj(source, file)
    return dst_path


@repair(FairseqOptimizer, "load_state_dict", "resuming with other weights frozen says what to do")
def restore_or_explain(restore: Function, *args: Any, **kwargs: Any) -> None:
    try:
        restore(*args, **kwargs)
    except ValueError as error:
        if "parameter group" not in str(error):
            raise
        raise InputError(
            "the checkpoint trained other weights than this run does, as when --freeze-bert "
            "has changed; pass --reset-optimizer"
        ) from error
