"""Has fairseq check its data files, and find them under any name."""

import os
import struct
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from fairseq import utils
from fairseq.data import bucket_pad_length_dataset, indexed_dataset

from fairseq_syntax.compat.repairs import Function, repair
from fairseq_syntax.errors import InputError

_HEADER = struct.Struct("<9sQBQ")  # The magic, a version, the ids' type, and the sentences.
_ENTRY_BYTES = 4 + 8  # A sentence's size, and its place in the .bin.
_MAGICS = (b"MMIDIDX\0", b"TNTIDX\0\0", b"HUFFIDX\0")


@repair(indexed_dataset, "infer_dataset_impl", "a .bin is held against its index")
def infer_and_check(infer: Function, path: str) -> str | None:
    """fairseq maps a .bin without looking at it, so another split's decodes without an error."""
    if (index := Path(f"{path}.idx")).is_file():
        _check(index, Path(f"{path}.bin"))
    return infer(path)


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


@repair(utils, "split_paths", "a folder's name may hold a colon")
def split_unless_there(split: Function, paths: str, *args: Any, **kwargs: Any) -> list[str]:
    """fairseq takes a colon to part the folders of shards, even in the name of one that exists."""
    return [paths] if os.path.exists(paths) else split(paths, *args, **kwargs)


if not hasattr(np, "compat"):

    @repair(bucket_pad_length_dataset, "get_buckets", "--num-batch-buckets is refused by name")
    def refuse_buckets(*_: Any) -> NoReturn:
        """They are for TPUs, and fairseq's code for them uses what numpy has removed."""
        raise InputError("fairseq's --num-batch-buckets needs an older numpy; leave the flag out")
