"""Lets fairseq 0.12 be imported on Python 3.11 and later.

The config dataclasses of fairseq and of hydra 1.0 have other configs as defaults, and Python 3.11
refuses a default that is unhashable. While either package is being imported, this hook gives its
dataclasses the identity hash. It also lets `--user-dir fairseq_syntax` find an editable install.

These are the only repairs outside `fairseq_syntax.compat`: fairseq's commands import fairseq
before they read `--user-dir`, and they refuse a user dir whose name is already imported. A .pth
file calls `install` in every Python process, so nothing is imported here until it is needed.
Set FAIRSEQ_SYNTAX_NO_STARTUP_HOOK=1 to turn it off.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PACKAGES = ("fairseq", "hydra")
_PLUGIN = "fairseq_syntax"


def _run_with_hashable_configs(run: Callable[[ModuleType], None], module: ModuleType) -> None:
    import dataclasses

    process_class = vars(dataclasses)["_process_class"]

    def process_and_hash(*args: Any, **kwargs: Any) -> Any:
        cls = process_class(*args, **kwargs)
        if cls.__hash__ is None and cls.__module__.partition(".")[0] in _PACKAGES:
            cls.__hash__ = object.__hash__
        return cls

    vars(dataclasses)["_process_class"] = process_and_hash
    try:
        run(module)
    finally:
        vars(dataclasses)["_process_class"] = process_class
    if module.__name__ == "fairseq":
        _find_plugin_by_name(module.utils)


def _find_plugin_by_name(utils: Any) -> None:
    """fairseq looks only in the current folder, and beside its own package."""
    import_user_module = utils.import_user_module

    def import_by_name_too(args: Any) -> None:
        if getattr(args, "user_dir", None) == _PLUGIN and not os.path.exists(_PLUGIN):
            __import__(_PLUGIN)
        else:
            import_user_module(args)

    utils.import_user_module = import_by_name_too


class _Finder:
    """Finds the two packages as the other finders would, and wraps their execution."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _PACKAGES:
            return None
        from functools import partial
        from importlib.machinery import SourceFileLoader

        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            run = partial(_run_with_hashable_configs, spec.loader.exec_module)
            vars(spec.loader)["exec_module"] = run
        return spec


def install() -> None:
    """Start watching for the two imports, where this Python needs it."""
    needed = sys.version_info >= (3, 11) and not os.environ.get("FAIRSEQ_SYNTAX_NO_STARTUP_HOOK")
    if needed and not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
