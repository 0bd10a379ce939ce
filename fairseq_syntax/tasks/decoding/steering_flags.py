"""The steering that --template, --templates, --like, --prefixes or --translations asks for."""

from collections.abc import Callable, Iterator, Sequence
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
    if depth is not None and not {"template", "like"} & {*kinds.values()}:
        raise InputError(f"{depth_name} needs a template, or a sentence to be like")
    if depth is not None and (type(depth) is not int or depth < 1):
        raise InputError(f"{depth_name} must be a whole number above 0, not {depth!r}")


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
        self._lines = {
            name: [*_read(name, value, lru_cache(partial(steer, FLAGS[name], depth=depth)))]
            for name, value in given.items()
        }
        self._paths = {name: value for name, value in given.items() if name in _FILES}
        self.path = [None, *self._paths.values()][-1]

    @classmethod
    def find(cls, steer: Callable[..., Steering], flags: Any) -> "SteeringFlags | None":
        names = (*FLAGS, "template_depth")
        return cls(steer, flags) if any(getattr(flags, name, None) for name in names) else None

    def check_size(self, sentences: int, name: str) -> None:
        """Blank lines do no harm after the last sentence's, or if each sentence has another."""
        for flag, path in self._paths.items():
            lines = self._lines[flag]
            if len(filled := [*filter(_is_filled, lines)]) == sentences:
                self._lines[flag] = filled
            elif len(lines) < sentences or any(map(_is_filled, lines[sentences:])):
                raise InputError(
                    f"{path} has {len(lines)} lines, but {name} has {sentences} sentences"
                )
        self.select(range(sentences))

    def select(self, ids: Sequence[int]) -> list[Steering]:
        """The steering of the sentences with these ids, counted from 0."""
        return [*map(self._one, ids)]

    def _one(self, index: int) -> Steering:
        first, *prefix = (own[index if x in _FILES else 0] for x, own in self._lines.items())
        try:
            return first.with_prefix(*prefix) if prefix else first
        except InputError as error:
            raise InputError.at(self._paths["prefixes"], index + 1, error) from None


def _is_filled(line: Steering) -> bool:
    return bool(line.steps or line.leaves)


def _read(flag: str, value: str, steer: Callable[[str], Steering]) -> Iterator[Steering]:
    """For each line of the flag's file, or for its own text."""
    for number, line in enumerate(read_lines(Path(value)) if flag in _FILES else [value], 1):
        try:
            check_unicode(line)
            yield steer(line)
        except InputError as error:
            place = f"{value}, line {number}:" if flag in _FILES else f"--{flag},"
            raise InputError(f"{place} {error}") from None
