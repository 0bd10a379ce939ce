"""The file of --tree-output."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.syntax.conllu import format_graph, is_conllu


class TreeOutput:
    """fairseq-generate has no closing callback, so each batch is complete on disk at once.

    An earlier file stays as it is until the first trees are ready. Other tools read CoNLL-U in
    order, so such a file is written again, sorted, once it has every sentence.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mode = "w"
        self._blocks: dict[int, str] = {}

    def write(self, best: Mapping[int, Hypothesis], size: int) -> None:
        """Add each sentence's hypothesis under its id. The split has `size` sentences."""
        if not is_conllu(self.path):
            return self._write(f"{index}\t{found['tree']}\n" for index, found in best.items())
        self._blocks |= {index: format_graph(h["graph"], index) for index, h in best.items()}
        if is_whole := len(self._blocks) == size:
            self._mode = "w"
        self._write(self._blocks[index] for index in (range(size) if is_whole else best))

    def _write(self, records: Iterable[str]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open(self._mode, encoding="utf-8", newline="\n") as file:
                file.writelines(records)
        except OSError as error:
            raise InputError(f"cannot write --tree-output {self.path}: {error.strerror}") from None
        self._mode = "a"
