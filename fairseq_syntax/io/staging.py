"""A place to write a folder's files until they are complete, and their move into place."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_syntax.io.writing import locked, writing

_SCRATCH = ".partial"
UNFINISHED = ".unfinished"  # It holds complete files that have yet to be moved into place.
_STAGED, _OUTDATED = "staged", "outdated.json"


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """An empty folder within the destination. Its parent is free for scratch files.

    Whatever has not been published is removed at the end, or by the next run if this one is killed.
    """
    scratch, is_new = destination / _SCRATCH, not destination.exists()
    with writing(destination), locked(scratch / "lock", destination):
        try:
            shutil.rmtree(work := scratch / "work", ignore_errors=True)
            _move_into_place(destination)
            (work / _STAGED).mkdir(parents=True)
            yield work / _STAGED
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if is_new and not any(destination.iterdir()):
                destination.rmdir()


def recover(destination: Path) -> None:
    """Finish what a killed run was publishing, and remove what else it left."""
    if (destination / _SCRATCH).exists() or (destination / UNFINISHED).exists():
        with staging_folder(destination):
            pass


def publish(staged: Path, destination: Path, outdated: Iterable[str] = ()) -> None:
    """Move a staging folder's files into place, all or none, and remove the `outdated` names.

    Other files stay. While the destination holds `UNFINISHED`, it must not be read.
    """
    (staged.parent / _OUTDATED).write_text(json.dumps([*{*outdated} - {*os.listdir(staged)}]))
    for path in filter(Path.is_file, [staged.parent / _OUTDATED, *staged.rglob("*")]):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    staged.parent.rename(destination / UNFINISHED)
    _move_into_place(destination)


def _move_into_place(destination: Path) -> None:
    """If this is killed, it can be repeated.

    Stock fairseq does not know `UNFINISHED`, but it reads no folder without dictionaries. So those
    are the first to go and the last to come.
    """
    if not (unfinished := destination / UNFINISHED).exists():
        return
    new = sorted(os.listdir(unfinished / _STAGED), key=lambda name: name.startswith("dict."))
    outdated = {*json.loads((unfinished / _OUTDATED).read_bytes())} & {*os.listdir(destination)}
    for name in [*reversed(new), *outdated]:
        (destination / name).unlink(missing_ok=True)
    for name in new:
        (unfinished / _STAGED / name).rename(destination / name)
    unfinished.rename(destination / _SCRATCH / "work")
    shutil.rmtree(destination / _SCRATCH / "work")
