"""Has fairseq-generate and fairseq-interactive end with status 3 if an output is not as asked."""

import functools
import inspect
import logging
import sys
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import SOME_FAILED

logger = logging.getLogger(__name__)

_COMMANDS = ("generate", "interactive")
_failures: list[str] = []


def fail(message: str) -> None:
    """Warn now, and let the command finish the other sentences."""
    logger.warning("%s", message)
    _failures.append(message)


def watch_command() -> None:
    """Call this while flags are parsed. The commands have no closing hook, so `main` is wrapped.

    A program that only imports them is left alone.
    """
    name = Path(sys.argv[0]).stem.removeprefix("fairseq-")
    command: Any = sys.modules.get(f"fairseq_cli.{name}", sys.modules["__main__"])
    if getattr(command, "__package__", "") != "fairseq_cli" or name not in _COMMANDS:
        return
    main = inspect.unwrap(command.main)

    @functools.wraps(main)
    def run_and_exit(cfg: Any) -> None:
        _failures.clear()
        main(cfg)
        if _failures:
            summary = f"outputs that are missing or not as asked: {len(_failures):,}"
            print(f"error: {summary}; the first is {_failures[0]}", file=sys.stderr)
            sys.exit(SOME_FAILED)

    command.main = run_and_exit
