"""The files that the first release stored: see stored/make.py."""

import shutil
from pathlib import Path


def unpack(folder):
    """A fresh copy of them, under `folder`."""
    shutil.unpack_archive(Path(__file__).parent / "stored/v1.tar.xz", folder)
    return folder / "v1"
