"""Writing that a kill or a full disk cannot turn into a wrong file."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fairseq_syntax.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(InputError, OSError):
    """There was no room for an output."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk as a failure to write `path`, whichever library met it."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # torch.save hides the first error behind one of its own.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or cause.errno not in _NO_ROOM:
            raise
        problem = f"cannot write {path}: {cause.strerror}; make room and repeat the command"
        raise WriteError(problem) from cause


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place once it is complete and on disk."""
    draft = path.with_name(path.name + ".tmp")
    try:
        with writing(path), draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def claim(file: BinaryIO, output: Path) -> None:
    """Refuse any other run that claims this file, until it is closed or this process dies.

    Unlike filelock's, this lock can be handed to a child process with the file.
    """
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {output}") from None
        except OSError:
            pass  # Some cluster file systems have no locks.


@contextmanager
def locked(lock: Path, output: Path) -> Iterator[None]:
    """Claim a file that is made for the purpose, and remove it at the end."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("ab") as file:
        claim(file, output)
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()
