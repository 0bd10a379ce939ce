"""Has fairseq check its data files, and find them under any name."""

import functools
import os
import struct
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from fairseq import utils
from fairseq.data import bucket_pad_length_dataset, indexed_dataset

from fairseq_syntax.errors import InputError

_HEADER = struct.Struct("<9sQBQ")  # The magic, a version, the ids' type, and the sentences.
_ENTRY_BYTES = 4 + 8  # A sentence's size, and its place in the .bin.
_MAGICS = (b"MMIDIDX\0", b"TNTIDX\0\0", b"HUFFIDX\0")


def check_indices() -> None:
    """fairseq maps a .bin without looking at it, so another split's decodes without an error."""
    infer = indexed_dataset.infer_dataset_impl

    @functools.wraps(infer)
    def infer_and_check(path: str) -> str | None:
        index, data = Path(f"{path}.idx"), Path(f"{path}.bin")
        if index.is_file():
            _check(index, data)
        return infer(path)

    indexed_dataset.infer_dataset_impl = infer_and_check


def _check(index: Path, data: Path) -> None:
    with index.open("rb") as file:
        header = file.read(_HEADER.size)
    damaged = InputError(f"{index} is cut short or damaged; preprocess the data again")
    if not header.startswith(_MAGICS) or len(header) < _HEADER.size:
        raise damaged
    if not header.startswith(_MAGICS[0]):
        return
    _, _, code, count = _HEADER.unpack(header)
    dtype = indexed_dataset._code_to_dtype.get(code)
    if not dtype or index.stat().st_size < _HEADER.size + count * _ENTRY_BYTES:
        raise damaged
    tokens = int(np.fromfile(index, np.int32, count, offset=_HEADER.size).sum(dtype=np.int64))
    size, wanted = data.stat().st_size if data.is_file() else 0, tokens * np.dtype(dtype).itemsize
    if size != wanted:
        raise InputError(
            f"{data} has {size:,} bytes, and {index.name} describes {wanted:,}: "
            "it is missing, cut short, or another split's; preprocess the data again"
        )


def keep_colons_in_names() -> None:
    """fairseq takes a colon to part the folders of shards, even in the name of one that exists."""
    split = utils.split_paths

    @functools.wraps(split)
    def split_unless_there(paths: str, *args: Any, **kwargs: Any) -> list[str]:
        return [paths] if os.path.exists(paths) else split(paths, *args, **kwargs)

    utils.split_paths = split_unless_there


def refuse_buckets() -> None:
    """They are for TPUs, and fairseq's code for them uses what numpy has removed."""

    def refuse(*_: Any) -> NoReturn:
        raise InputError("fairseq's --num-batch-buckets needs an older numpy; leave the flag out")

    if not hasattr(np, "compat"):
        bucket_pad_length_dataset.get_buckets = refuse
