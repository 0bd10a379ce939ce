"""The steering that --template, --templates, --like, --prefixes or --translations asks for."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.io.lines import check_unicode, read_lines

# Each flag, and the kind of text that it gives.
FLAGS = {
    "template": "template",
    "templates": "template",
    "like": "like",
    "prefixes": "prefix",
    "translations": "translation",
}
_FILES = ("templates", "prefixes", "translations")


def check_together(kinds: dict[str, str], depth: object, depth_name: str) -> None:
    """Only a shape and a prefix go together. `kinds` are under the user's names for them."""
    for (name, kind), (other_name, other) in combinations(kinds.items(), 2):
        if other != "prefix" or kind == "translation":
            raise InputError(f"{name} and {other_name} exclude each other")
    if depth is not None and not _has_shape(kinds.values()):
        raise InputError(f"{depth_name} needs a template, or a sentence to be like")
    if depth is not None and (type(depth) is not int or depth < 1):
        raise InputError(f"{depth_name} must be a whole number above 0, not {depth!r}")


def _has_shape(kinds: Collection[str]) -> bool:
    return "template" in kinds or "like" in kinds


class SteeringFlags:
    """Reads and checks everything at once, so that a mistake is found before decoding.

    Attributes:
        path: a file with a line for each sentence, if any is given.
    """

    def __init__(self, steer: Callable[..., Steering], flags: Any) -> None:
        """`steer` is the task's, and `flags` has an attribute for each flag."""
        given = {name: value for name in FLAGS if (value := getattr(flags, name, None))}
        depth = getattr(flags, "template_depth", None)
        check_together({f"--{name}": FLAGS[name] for name in given}, depth, "--template-depth")
        steer = partial(steer, depth=depth) if depth else steer
        self._flags = [_Flag(name, value, steer) for name, value in given.items()]
        self.path = self._flags[-1].path

    @classmethod
    def find(cls, steer: Callable[..., Steering], flags: Any) -> "SteeringFlags | None":
        names = (*FLAGS, "template_depth")
        return cls(steer, flags) if any(getattr(flags, name, None) for name in names) else None

    def check_size(self, sentences: int, name: str) -> None:
        for flag in self._flags:
            flag.check_size(sentences, name)
        self.select(range(sentences))

    def select(self, ids: Sequence[int]) -> list[Steering]:
        """The steering of the sentences with these ids, counted from 0."""
        return [*map(self._one, ids)]

    def _one(self, index: int) -> Steering:
        first, *prefix = (flag.lines[index if flag.path else 0] for flag in self._flags)
        try:
            return first.with_prefix(*prefix) if prefix else first
        except InputError as error:
            raise InputError.at(Path(self.path), index + 1, error) from None


class _Flag:
    def __init__(self, name: str, value: str, steer: Callable[[str, str], Steering]) -> None:
        steer_line = lru_cache(partial(steer, FLAGS[name]))
        self.path = value if name in _FILES else ""
        if self.path:
            self.lines = [*_read(Path(self.path), steer_line)]
            return
        try:
            check_unicode(value)
            self.lines = [steer_line(value)]
        except InputError as error:
            raise InputError(f"--{name}, {error}") from None

    def check_size(self, sentences: int, name: str) -> None:
        """Blank lines do no harm after the last sentence's, or if each sentence has another."""
        if not self.path:
            return
        lines, filled = len(self.lines), [*filter(_is_filled, self.lines)]
        if len(filled) == sentences:
            self.lines = filled
        elif lines < sentences or any(map(_is_filled, self.lines[sentences:])):
            raise InputError(f"{self.path} has {lines} lines, but {name} has {sentences} sentences")


def _is_filled(line: Steering) -> bool:
    return bool(line.steps or line.leaves)


def _read(path: Path, steer: Callable[[str], Steering]) -> Iterator[Steering]:
    for number, line in enumerate(read_lines(path), 1):
        try:
            yield steer(line)
        except InputError as error:
            raise InputError.at(path, number, error) from None
