"""The file of --tree-output."""

from collections.abc import Iterable
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.tree import Tree


class TreeOutput:
    """fairseq-generate has no closing callback, so each batch is complete on disk at once.

    An earlier file stays as it is until the first trees are ready.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mode = "w"

    def write(self, trees: Iterable[tuple[int, Tree]]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open(self._mode, encoding="utf-8", newline="\n") as file:
                file.writelines(f"{index}\t{tree}\n" for index, tree in trees)
        except OSError as error:
            raise InputError(f"cannot write --tree-output {self.path}: {error.strerror}") from None
        self._mode = "a"
