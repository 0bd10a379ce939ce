"""Syntax for machine translation, as a fairseq plugin.

Importing this package needs no torch. It registers itself with fairseq when fairseq is already
imported, as under `--user-dir`; otherwise call `register`.
"""

import sys
from importlib import import_module

from fairseq_syntax.errors import InputError, hide_input_error_tracebacks

__all__ = ["InputError", "register"]


def register() -> None:
    """Repair fairseq, and add our tasks, models and criterions to its registries."""
    import_module("fairseq_syntax.compat").apply_repairs()
    for package in ("models", "criterions", "tasks"):
        import_module(f"fairseq_syntax.{package}")


if "fairseq" in sys.modules:
    register()
if "fairseq_cli" in sys.modules:
    hide_input_error_tracebacks()
