"""Where an analysis puts its results: the terminal, and a folder if one is named."""

import argparse
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.analysis.report.tables import to_json
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.staging import publish, recover, staging_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESULTS = "results.json"
_SUFFIX = "(pdf|svg|png|txt)"


@dataclass(frozen=True)
class Outputs:
    """The choices of `--json`, `-o` and `--figure-format`. Make it first: it checks the folder.

    A command records what it saves, in a hidden file. It replaces or removes a file only if that
    record has it, with its present contents, and if it is not among this run's `inputs`.
    """

    as_json: bool = False
    folder: Path | None = None
    figure_format: str = "pdf"
    command: str = "results"
    inputs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.folder is not None:
            _check_writable(self.folder)
            recover(self.folder)
            _check_own(self.folder, [_RESULTS], self._own_files(self.folder))

    @classmethod
    def from_args(
        cls, args: argparse.Namespace, command: str = "results", inputs: Sequence[Path] = ()
    ) -> "Outputs":
        return cls(args.json, args.output, args.figure_format, command, inputs)

    def publish(
        self,
        results: object,
        table: str,
        draw: Callable[[], Mapping[str, "Figure"]] = dict,
        texts: Mapping[str, str] | None = None,
        earlier: str = "",
    ) -> None:
        """Given a folder, save results.json and the figures there, all or none. Then print.

        Args:
            draw: gives the figures by file name, without a suffix. It is called only to save them.
            texts: more files to save, by name.
            earlier: a pattern for the names, less their suffixes, that another run of this
                analysis may have saved. Those that it did save are removed.
        """
        if self.folder is not None:
            from fairseq_syntax.analysis.report.figures import save_figure

            with staging_folder(self.folder) as staged:
                for name, text in {_RESULTS: to_json(results) + "\n", **(texts or {})}.items():
                    (staged / name).write_bytes(text.encode(errors="backslashreplace"))
                for name, figure in (figures := draw()).items():
                    save_figure(figure, staged / f"{name}.{self.figure_format}")
                stems = "|".join([*map(re.escape, figures), earlier])
                self._replace(self.folder, staged, rf"({stems})\.{_SUFFIX}")
        print(to_json(results) if self.as_json else table, flush=True)

    @property
    def _record(self) -> str:
        return f".fairseq-syntax-{self.command}.json"

    def _replace(self, folder: Path, staged: Path, outdated: str) -> None:
        own, new = self._own_files(folder), {path.name: _digest(path) for path in staged.iterdir()}
        _check_own(folder, new, own)
        kept = {name: digest for name, digest in own.items() if not re.fullmatch(outdated, name)}
        (staged / self._record).write_text(json.dumps(kept | new, indent=2, sort_keys=True))
        publish(staged, folder, own.keys() - kept.keys())

    def _own_files(self, folder: Path) -> dict[str, str]:
        """By name, the digest of each file that this run may replace."""
        try:
            recorded = dict(json.loads((folder / self._record).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
        inputs = {path.resolve() for path in self.inputs}
        paths = (path for path in folder.iterdir() if path.name in recorded and path.is_file())
        found = {path.name: _digest(path) for path in paths if path.resolve() not in inputs}
        return {name: digest for name, digest in found.items() if digest == recorded[name]}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _check_own(folder: Path, names: Iterable[str], own: Mapping[str, str]) -> None:
    for name in sorted(names):
        if name not in own and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} would be replaced, but it is an input, or not as this command "
                "saved it; move it, or give -o another folder"
            )


def _check_writable(folder: Path) -> None:
    """Try the nearest folder that exists, so that a run which fails leaves nothing behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot save results in {folder}: {nearest} is not a folder")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot save results in {folder}: {error.strerror}") from None
