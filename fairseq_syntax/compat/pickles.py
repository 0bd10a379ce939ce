"""Tells, without loading it, whether a file from torch.save could run code."""

import io
import pickletools
import re
import tarfile
from collections.abc import Iterator
from pickle import UnpicklingError
from typing import BinaryIO

import torch

# What tensors, settings and fairseq's meters are rebuilt with.
_HARMLESS = re.compile(
    r"""
    argparse\.Namespace | collections\.(OrderedDict|Counter) | _codecs\.encode
    | (builtins|__builtin__)\.(set|complex|bytearray)
    | numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar))
    | torch\.(\w*Storage|\w*Tensor|Size|device|bool|(b?float|q?u?int|complex)\d\w*|per_\w+_affine)
    | torch\.(_utils\._rebuild_\w+|_tensor\._rebuild_from_type_v2)
    | torch\.(nn\.parameter\.Parameter|serialization\._get_layout)
    """,
    re.VERBOSE,
)
# The other instructions that fetch a class or a function. torch.save has no use for them.
_FETCHES = ("STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4")
_PICKLES_BEFORE_ZIP = 5  # Until torch 1.6, a file was these pickles and then the tensors' bytes.


def check_harmless(path: str) -> None:
    """Raise UnpicklingError if the file names anything but data, or what the user has allowed.

    This gives every torch the guard that 2.6 has by default. A damaged file raises EOFError or
    RuntimeError.
    """
    allowed = {
        entry[1] if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"
        for entry in getattr(torch.serialization, "get_safe_globals", list)()
    }
    with open(path, "rb") as file:
        try:
            names = {name for pickled in _pickles(file) for name in _names(pickled)}
        except (ValueError, OSError) as error:
            raise EOFError(error) from error
    if unknown := [name for name in names - allowed if not _HARMLESS.fullmatch(name)]:
        raise UnpicklingError(min(unknown))


def _names(pickled: BinaryIO) -> Iterator[str]:
    """The classes and functions that a pickle fetches."""
    for instruction, argument, _ in pickletools.genops(pickled):
        if instruction.name in _FETCHES:
            raise UnpicklingError(instruction.name)
        if instruction.name == "GLOBAL":
            yield str(argument).replace(" ", ".")


def _pickles(file: BinaryIO) -> Iterator[BinaryIO]:
    """Each pickle that torch.load would read, at its start."""
    is_zip = file.read(4) == b"PK\x03\x04"
    file.seek(0)
    if is_zip:
        archive = torch._C.PyTorchFileReader(file)
        if "constants.pkl" in archive.get_all_records():
            raise UnpicklingError("TorchScript")
        yield io.BytesIO(archive.get_record("data.pkl"))
    elif tarfile.is_tarfile(file):
        raise UnpicklingError("a tar archive")
    else:
        file.seek(0)
        yield from [file] * _PICKLES_BEFORE_ZIP
