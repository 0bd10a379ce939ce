"""Where an analysis puts its results: the terminal, and a folder if one is named."""

import argparse
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.analysis.tables import to_json
from fairseq_syntax.data.staging import publish, staging_folder
from fairseq_syntax.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIX = "(pdf|svg|png|txt)"


@dataclass(frozen=True)
class Outputs:
    """The choices of `--json`, `-o` and `--figure-format`. Make it first: it checks the folder."""

    as_json: bool = False
    folder: Path | None = None
    figure_format: str = "pdf"

    def __post_init__(self) -> None:
        if self.folder is not None:
            _check_writable(self.folder)

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> "Outputs":
        return cls(args.json, args.output, args.figure_format)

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
                analysis may have saved. Such files are removed.
        """
        if self.folder is not None:
            from fairseq_syntax.analysis.figures import save_figure

            with staging_folder(self.folder) as staged:
                draft = replace(self, folder=staged)
                for name, text in {
                    "results.json": to_json(results) + "\n",
                    **(texts or {}),
                }.items():
                    draft.save_text(name, text)
                for name, figure in (figures := draw()).items():
                    save_figure(figure, staged / f"{name}.{self.figure_format}")
                stems = "|".join([*map(re.escape, figures), earlier])
                names = (path.name for path in self.folder.glob("?*.*") if path.is_file())
                publish(
                    staged,
                    self.folder,
                    filter(re.compile(rf"({stems})\.{_SUFFIX}").fullmatch, names),
                )
        print(to_json(results) if self.as_json else table, flush=True)

    def save_text(self, name: str, text: str) -> Path:
        """Write a further file into the folder."""
        assert self.folder is not None
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / name
        path.write_bytes(text.encode(errors="backslashreplace"))
        return path


def _check_writable(folder: Path) -> None:
    """Try the nearest folder that exists, so that a run which fails leaves nothing behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot save results in {folder}: {nearest} is not a folder")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot save results in {folder}: {error.strerror}") from None
