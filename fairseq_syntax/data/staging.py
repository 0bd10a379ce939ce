"""A place to write a folder until it is complete."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """An empty folder on the destination's disk, so that a rename publishes it.

    Its parent is free for scratch files. Whatever has not been moved out is removed at the end.
    """
    parent = destination.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=parent) as scratch:
        folder = Path(scratch, "staged")
        folder.mkdir()
        yield folder
