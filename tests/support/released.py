"""The files that releases stored, one archive for each format version: see stored/make.py."""

import shutil
from pathlib import Path


def unpack(folder, version="v1"):
    """A fresh copy of them, under `folder`."""
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/{version}.tar.xz", folder)
    return folder / version
