"""An output file that gets its name only when it is whole, and survives a killed run."""

import gzip
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.typed_json import from_json
from fairseq_syntax.io.writing import whole_file, writing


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
        self._path = path
        self._records = path.with_name(path.name + ".partial")
        self._notes = path.with_name(path.name + ".progress")
        self.progress = Progress(job)
        if not (self._records.exists() and self._notes.exists()):
            return
        if (problem := self._resume()) and not overwrite:
            raise InputError(f"{self._records} {problem}; pass --overwrite to start again")

    def append(self, text: str, lines: int, fallbacks: int) -> None:
        """Add the records of the next `lines` lines."""
        if not self.progress.lines:
            self._notes.unlink(missing_ok=True)  # An earlier job's must not pass for this one's.
        data = text.encode()
        with writing(self._path), self._records.open("ab") as file:
            file.truncate(self.progress.size)
            self.progress.size += file.write(
                gzip.compress(data, mtime=0) if self._path.suffix == ".gz" else data
            )
            file.flush()
            os.fsync(file.fileno())
        self.progress.lines += lines
        self.progress.fallbacks += fallbacks
        with whole_file(self._notes) as notes:
            notes.write(json.dumps(asdict(self.progress)).encode())

    def finish(self) -> None:
        with self._records.open("ab") as file:
            file.truncate(self.progress.size)
        self._records.replace(self._path)
        self._notes.unlink(missing_ok=True)

    def _resume(self) -> str | None:
        """Take up the saved progress, or say why that cannot be done."""
        try:
            saved = from_json(Progress, self._notes.read_bytes())
        except ValueError:
            return f"cannot be resumed, because {self._notes.name} is damaged"
        if changed := [key for key, x in self.progress.job.items() if saved.job.get(key) != x]:
            return f"was begun with different {changed[0]}"
        if saved.size > self._records.stat().st_size:
            return "has been cut short"
        self.progress = saved
        return None
