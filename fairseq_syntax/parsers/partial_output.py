"""An output file that gets its name only when it is whole, and survives a killed run."""

import contextlib
import gzip
import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from fairseq_syntax.errors import InputError


@dataclass
class Progress:
    """How much of a job is on disk. `job` holds all that the output depends on."""

    job: dict[str, str]
    lines: int = 0
    fallbacks: int = 0
    size: int = 0


class PartialOutput:
    """Records go to `OUT.partial`, and `OUT.progress` says how many of its bytes count."""

    def __init__(self, path: Path, job: dict[str, str], overwrite: bool) -> None:
        self._path, self._overwrite = path, overwrite
        self._records = path.with_name(path.name + ".partial")
        self._notes = path.with_name(path.name + ".progress")
        self.progress = Progress(job)

    def __enter__(self) -> "PartialOutput":
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(self._records.open("ab"))
            self._lock(self._file)
            stack.callback(self._remove_if_empty)
            self._resume()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def append(self, text: str, lines: int, fallbacks: int) -> None:
        """Add the records of the next `lines` lines."""
        if not self.progress.lines:
            # What an earlier job left must not pass for this one's.
            self._path.unlink(missing_ok=True)
            self._notes.unlink(missing_ok=True)
        data = text.encode()
        self._file.truncate(self.progress.size)
        self.progress.size += self._file.write(
            gzip.compress(data, mtime=0) if self._path.suffix == ".gz" else data
        )
        self._file.flush()
        os.fsync(self._file.fileno())
        self.progress.lines += lines
        self.progress.fallbacks += fallbacks
        draft = self._notes.with_name(self._notes.name + ".new")
        draft.write_text(json.dumps(asdict(self.progress)))
        draft.replace(self._notes)

    def finish(self) -> None:
        self._file.truncate(self.progress.size)
        if sys.platform == "win32":  # There an open file cannot be renamed.
            self._file.close()
        self._records.replace(self._path)
        self._notes.unlink(missing_ok=True)

    def _lock(self, file: BinaryIO) -> None:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another run is writing {self._path}") from None
            except OSError:
                pass  # Some cluster file systems have no locks.

    def _resume(self) -> None:
        size = self._records.stat().st_size
        if not size or not self._notes.exists():
            return
        job = self.progress.job
        try:
            saved = Progress(**json.loads(self._notes.read_bytes()))
            changed = [key for key in job if saved.job[key] != job[key]]
            if not changed and saved.size <= size:
                self.progress = saved
                return
            problem = f"was begun with different {changed[0]}" if changed else "has been cut short"
        except (ValueError, TypeError, KeyError):
            problem = f"cannot be resumed, because {self._notes.name} is damaged"
        if not self._overwrite:
            raise InputError(f"{self._records} {problem}; pass --overwrite to start again")

    def _remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            if not self._records.stat().st_size:
                self._records.unlink()
