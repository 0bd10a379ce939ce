"""The file of --tree-output."""

import gzip
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.syntax.conllu import format_graph, is_conllu


class TreeOutput:
    """fairseq-generate has no closing callback, so each batch is complete on disk at once.

    An earlier file stays as it is until the first trees are ready. Other tools read trees in
    order, so the file is written again, sorted, once it has every sentence.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mode = "wt"
        self._records: dict[int, str] = {}

    def write(self, best: Mapping[int, Hypothesis], size: int) -> None:
        """Add each sentence's hypothesis under its id. The split has `size` sentences."""
        if is_conllu(self.path):
            self._records |= {index: format_graph(h["graph"], index) for index, h in best.items()}
        else:
            self._records |= {index: f"{index}\t{h['tree']}\n" for index, h in best.items()}
        if is_whole := len(self._records) == size and self.path.is_file():  # Not so a pipe.
            self._mode = "wt"
        self._write(self._records[index] for index in sorted(self._records if is_whole else best))

    def _write(self, records: Iterable[str]) -> None:
        opener: Callable[..., Any] = gzip.open if self.path.suffix == ".gz" else open
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with opener(self.path, self._mode, encoding="utf-8", newline="\n") as file:
                file.writelines(records)
        except OSError as error:
            raise InputError(f"cannot write --tree-output {self.path}: {error.strerror}") from None
        self._mode = "at"
