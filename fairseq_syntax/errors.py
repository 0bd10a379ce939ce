"""The one exception for a user's mistake, and how commands show it."""

import sys
from pathlib import Path
from types import TracebackType
from typing import TypeVar

FAIRSEQ_IS_MISSING = "fairseq is missing: pip install --no-deps fairseq==0.12.2"
SOME_FAILED = 3  # The status when some lines failed but all have a record. Other errors have 1.

Error = TypeVar("Error", bound="InputError")


class InputError(ValueError):
    """A file, flag or checkpoint cannot be used. The message says where, why and what to do."""

    @classmethod
    def at(cls: type[Error], path: str | Path, line: int, problem: object) -> Error:
        """The error for a problem at a line of a file, counted from 1."""
        return cls(f"{path}, line {line}: {problem}")


def flag_name(setting: str) -> str:
    """A setting as the user types it: `--max-len-b` for `max_len_b`."""
    return "--" + setting.replace("_", "-")


def is_fairseq(error: ImportError) -> bool:
    """Whether what could not be imported is fairseq itself."""
    return isinstance(error, ModuleNotFoundError) and str(error.name).split(".")[0] == "fairseq"


def hide_input_error_tracebacks() -> None:
    """Make an uncaught InputError end the process with its message alone."""
    show_traceback = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # fairseq's trainer wraps whatever goes wrong while it restores a checkpoint.
        for cause in (error, error.__context__):
            if isinstance(cause, InputError):
                print(f"error: {cause}", file=sys.stderr)
                return
        show_traceback(kind, error, trace)

    sys.excepthook = show
