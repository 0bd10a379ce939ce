"""A place to write a folder until it is complete, and the move from there into place."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.util import register_after_fork
from pathlib import Path
from zlib import crc32

from fairseq_syntax.io.writing import claim, writing

# In a destination whose files are being replaced. It holds the earlier files, and an empty file for
# each name that had none.
UNFINISHED = ".unfinished"
_EARLIER, _ADDED = "earlier", "added"
_INSIDE = ".partial"
_LONG_NAME = 200  # Bytes. With more, the scratch folder's name could pass the file system's limit.


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """An empty folder on the destination's disk, so that a rename publishes it.

    Its parent is free for scratch files. Whatever has not been moved out is removed at the end, or
    by the next run if this one is killed.
    """
    scratch = _scratch(destination)
    with writing(destination):
        scratch.mkdir(parents=True, exist_ok=True)
        with (scratch / "lock").open("ab") as lock:
            claim(lock, destination)
            # A worker that outlives a killed run must not keep its claim.
            register_after_fork(lock, type(lock).close)
            try:
                shutil.rmtree(scratch / "work", ignore_errors=True)
                _undo(destination)
                (folder := scratch / "work" / "staged").mkdir(parents=True)
                yield folder
            finally:
                _undo(destination)
                shutil.rmtree(scratch, ignore_errors=True)


def recover(destination: Path) -> None:
    """Put back what a killed run was replacing, and remove what it left."""
    if _scratch(destination).exists() or (destination / UNFINISHED).exists():
        with staging_folder(destination):
            pass


def publish(staged: Path, destination: Path, outdated: Iterable[str] = ()) -> None:
    """Move a staging folder's files into place, all or none, and remove the `outdated` names.

    Other files stay. While the destination holds `UNFINISHED`, it must not be read.
    """
    for path in filter(Path.is_file, staged.rglob("*")):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    if not destination.exists():
        staged.rename(destination.resolve())
        return
    new = {path.name for path in staged.iterdir()}
    old = {*new, *outdated} & {path.name for path in destination.iterdir()}
    record = staged.parent / UNFINISHED
    for part in (_EARLIER, _ADDED):
        (record / part).mkdir(parents=True)
    for name in new - old:
        (record / _ADDED / name).touch()
    unfinished = record.rename(destination / UNFINISHED)
    for name in reversed(_dictionaries_last(old)):
        (destination / name).rename(unfinished / _EARLIER / name)
    for name in _dictionaries_last(new):
        (staged / name).rename(destination / name)
    unfinished.rename(record)


def _undo(destination: Path) -> None:
    """Take back an unfinished `publish`. If this is killed too, it can be repeated."""
    unfinished = destination / UNFINISHED
    if not unfinished.exists():
        return
    for mark in unfinished.glob(f"{_ADDED}/*"):
        if (added := destination / mark.name).is_dir():
            shutil.rmtree(added)
        added.unlink(missing_ok=True)
    for name in _dictionaries_last(path.name for path in unfinished.glob(f"{_EARLIER}/*")):
        (unfinished / _EARLIER / name).replace(destination / name)
    shutil.rmtree(unfinished)


def _dictionaries_last(names: Iterable[str]) -> list[str]:
    """Stock fairseq does not know `UNFINISHED`, but it reads no folder without dictionaries."""
    return sorted(names, key=lambda name: (name.startswith("dict."), name))


def _scratch(destination: Path) -> Path:
    """Beside the destination; or inside a mounted volume, or where the parent is read-only."""
    place = destination.resolve()
    name = (
        place.name
        if len(os.fsencode(place.name)) < _LONG_NAME
        else f"{crc32(os.fsencode(place.name)):x}"
    )
    beside, inside = place.parent / f".{name}.partial", place / _INSIDE
    is_apart = place.is_dir() and (place.is_mount() or not os.access(place.parent, os.W_OK))
    return inside if is_apart else beside
