"""How a repair is declared: as a function that takes the place of one of fairseq's."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

REPAIRS: list[tuple[object, str, Function, str]] = []


def repair(owner: object, name: str, effect: str) -> Callable[[Function], Function]:
    """Declare a replacement for `owner.name`. Its first argument is the function that it replaces.

    Args:
        effect: what it does for the user, as `fairseq-syntax doctor` lists it.
    """

    def declare(replacement: Function) -> Function:
        REPAIRS.append((owner, name, replacement, effect))
        return replacement

    return declare


def install(owner: object, name: str, replacement: Function) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def repaired(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, repaired)
