"""Lets `--user-dir` name this package after it has been imported, however the path is spelt."""

import functools
from pathlib import Path
from typing import Any

from fairseq import utils

from fairseq_syntax.errors import InputError

_PACKAGE = Path(__file__).parent.parent


def accept_any_spelling() -> None:
    """fairseq compares paths as strings, so it takes a link or the bare name for a rival package.

    That stops any program that imports us first, and each worker that such a program spawns.
    """
    import_user_module = utils.import_user_module

    @functools.wraps(import_user_module)
    def import_unless_ours(args: Any) -> None:
        user_dir = getattr(args, "user_dir", None)
        if user_dir is None or not _is_this_package(Path(user_dir)):
            import_user_module(args)

    utils.import_user_module = import_unless_ours


def _is_this_package(path: Path) -> bool:
    if not path.exists():
        return path == Path(_PACKAGE.name)
    if path.samefile(_PACKAGE):
        return True
    if path.name == _PACKAGE.name:
        raise InputError(
            f"--user-dir {path.absolute()} is a second copy of {_PACKAGE}, which this program "
            "has already imported; pass that one"
        )
    return False
