"""Where an analysis puts its results: the terminal, and a folder if one is named."""

import argparse
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.analysis.report.tables import to_json
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.staging import publish, recover, staging_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESULTS = "results.json"
_FIGURES = (".pdf", ".svg", ".png")


class Outputs:
    """The choices of `--json`, `-o` and `--figure-format`. Make it first: it checks the folder.

    A command records what it saves, in a hidden file. It replaces or removes a file only if that
    record has it, with its present contents, and if it is not among this run's `inputs`.
    """

    def __init__(self, args: argparse.Namespace, command: str, inputs: Sequence[Path] = ()) -> None:
        self.as_json, self.folder, self.figure_format = args.json, args.output, args.figure_format
        self._record = f".fairseq-syntax-{command}.json"
        self._inputs = {path.resolve() for path in inputs}
        if self.folder:
            _check_writable(self.folder)
            recover(self.folder)
            self._own_files(replacing=[_RESULTS])

    def publish(
        self,
        results: object,
        table: str,
        draw: Callable[[], Mapping[str, "Figure"]] = dict,
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """Given a folder, save results.json and the figures there, all or none. Then print.

        Args:
            draw: gives the figures by file name, without a suffix. It is called only to save them.
                They take the place of all that this command drew before.
            texts: more files to save, by name.
        """
        if self.folder:
            from fairseq_syntax.analysis.report.figures import render

            texts = {_RESULTS: to_json(results) + "\n", **(texts or {})}
            files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
            kind = self.figure_format
            self._save(files | {f"{name}.{kind}": render(f, kind) for name, f in draw().items()})
        print(to_json(results) if self.as_json else table, flush=True)

    def _save(self, files: dict[str, bytes]) -> None:
        with staging_folder(self.folder) as staged:
            own = self._own_files(replacing=files)
            record = {name: digest for name, digest in own.items() if not name.endswith(_FIGURES)}
            for name, content in files.items():
                (staged / name).write_bytes(content)
                record[name] = _digest(staged / name)
            (staged / self._record).write_text(json.dumps(record, indent=2, sort_keys=True))
            publish(staged, self.folder, own.keys() - record.keys())

    def _own_files(self, replacing: Iterable[str]) -> dict[str, str]:
        """By name, the digest of each file that this run may replace. It refuses any other."""
        try:
            recorded = dict(json.loads((self.folder / self._record).read_bytes()))
            paths = [p for p in self.folder.iterdir() if p.name in recorded and p.is_file()]
        except (OSError, ValueError, TypeError):
            paths = []
        found = {path.name: _digest(path) for path in paths if path.resolve() not in self._inputs}
        own = {name: digest for name, digest in found.items() if digest == recorded[name]}
        for name in replacing:
            if name not in own and os.path.lexists(self.folder / name):
                raise InputError(
                    f"{self.folder / name} would be replaced, but it is an input, or not as this "
                    "command saved it; move it, or give -o another folder"
                )
        return own


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _check_writable(folder: Path) -> None:
    """Try the nearest folder that exists, so that a run which fails leaves nothing behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot save results in {folder}: {nearest} is not a folder")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot save results in {folder}: {error.strerror}") from None
