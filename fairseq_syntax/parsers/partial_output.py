"""An output file that gets its name only when it is whole, and survives a killed run."""

import contextlib
import gzip
import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.writing import claim, whole_file, writing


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

    @classmethod
    def clear_up(cls, path: Path) -> None:
        """Remove the notes of a run that was killed just as it finished."""
        if path.is_file() and not (output := cls(path, {}, overwrite=False))._records.exists():
            output._notes.unlink(missing_ok=True)

    def __enter__(self) -> "PartialOutput":
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(self._records.open("ab"))
            claim(self._file, self._path)
            stack.callback(self._remove_if_empty)
            self._resume()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        with writing(self._path):  # Closing tries again what a failed write left in the buffer.
            self._close()

    def append(self, text: str, lines: int, fallbacks: int) -> None:
        """Add the records of the next `lines` lines."""
        if not self.progress.lines:
            self._notes.unlink(missing_ok=True)  # An earlier job's must not pass for this one's.
        data = text.encode()
        with writing(self._path):
            self._file.truncate(self.progress.size)
            self.progress.size += self._file.write(
                gzip.compress(data, mtime=0) if self._path.suffix == ".gz" else data
            )
            self._file.flush()
            os.fsync(self._file.fileno())
        self.progress.lines += lines
        self.progress.fallbacks += fallbacks
        with whole_file(self._notes, ".new") as notes:
            notes.write(json.dumps(asdict(self.progress)).encode())

    def finish(self) -> None:
        self._file.truncate(self.progress.size)
        if sys.platform == "win32":  # There an open file cannot be renamed.
            self._file.close()
        self._records.replace(self._path)
        self._notes.unlink(missing_ok=True)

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
