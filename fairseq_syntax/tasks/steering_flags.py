"""The steering that --template, --templates, --prefixes or --translations asks for."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.syntax.text import check_unicode, read_lines

# Each flag, and the kind of text that it gives.
FLAGS = {
    "template": "template",
    "templates": "template",
    "prefixes": "prefix",
    "translations": "translation",
}


class SteeringFlags:
    """Reads and checks everything at once, so that a mistake is found before decoding."""

    def __init__(self, steer: Callable[[str, str], Steering], flags: Any) -> None:
        """`steer` is the task's, and `flags` has an attribute for each flag."""
        given = [name for name in FLAGS if getattr(flags, name)]
        if len(given) > 1:
            raise InputError(f"--{given[0]} and --{given[1]} exclude each other")
        value, steer_line = getattr(flags, given[0]), lru_cache(partial(steer, FLAGS[given[0]]))
        self.path = None if given[0] == "template" else value
        if self.path:
            self.lines = [*_read(Path(self.path), steer_line)]
            return
        try:
            check_unicode(value)
            self.lines = [steer_line(value)]
        except InputError as error:
            raise InputError(f"--template, {error}") from None

    @classmethod
    def find(cls, steer: Callable[[str, str], Steering], flags: Any) -> "SteeringFlags | None":
        return cls(steer, flags) if any(getattr(flags, name) for name in FLAGS) else None

    def check_size(self, sentences: int, name: str) -> None:
        """Blank lines do no harm after the last sentence's, or if each sentence has another."""
        if not self.path:
            return
        lines, filled = len(self.lines), [*filter(_is_filled, self.lines)]
        if len(filled) == sentences:
            self.lines = filled
        elif lines < sentences or any(map(_is_filled, self.lines[sentences:])):
            raise InputError(f"{self.path} has {lines} lines, but {name} has {sentences} sentences")

    def select(self, ids: Sequence[int]) -> list[Steering]:
        """The steering of the sentences with these ids, counted from 0."""
        return [self.lines[index if self.path else 0] for index in ids]


def _is_filled(line: Steering) -> bool:
    return bool(line.steps or line.leaves)


def _read(path: Path, steer: Callable[[str], Steering]) -> Iterator[Steering]:
    for number, line in enumerate(read_lines(path), 1):
        try:
            yield steer(line)
        except InputError as error:
            raise InputError.at(path, number, error) from None
