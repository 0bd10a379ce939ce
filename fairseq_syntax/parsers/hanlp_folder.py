"""Refuses a HanLP model folder that asks for code to be run."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError

_PACKAGES = ("hanlp", "hanlp_common", "hanlp_trie")
_PICKLES = (".pkl", ".vocab")  # HanLP unpickles these beside word vectors, unchecked.


def check_folder(folder: Path) -> None:
    """HanLP imports and calls whatever is given as a `classpath`, or as a vocabulary's `type`."""
    for path in folder.rglob("*"):
        if path.suffix in _PICKLES:
            raise InputError(f"{path.name} is a pickle, which could run code")
    for name in ("config.json", "meta.json"):
        if (folder / name).is_file():
            json.loads((folder / name).read_bytes(), object_hook=_check_settings)
    for path in filter(Path.is_file, folder.rglob("*vocabs.json")):  # Each task has its own.
        json.loads(path.read_bytes(), object_hook=_check_vocabulary)


def _check_vocabulary(entries: dict[str, Any]) -> dict[str, Any]:
    return _check_settings(entries, ("type",) * ("idx_to_token" in entries))


def _check_settings(settings: dict[str, Any], more_keys: tuple[str, ...] = ()) -> dict[str, Any]:
    if settings.get("trust_remote_code"):
        raise InputError("it asks for trust_remote_code, which could run code")
    for key in ("classpath", "class_path", *more_keys):
        if isinstance(name := settings.get(key), str) and not _is_hanlps(name):
            raise InputError(f"it names {name}, which is not HanLP's and could run code")
    return settings


def _is_hanlps(classpath: str) -> bool:
    """Whether HanLP defines it, or a base of it that this program has already imported."""
    module, _, name = classpath.rpartition(".")
    if module.partition(".")[0] in _PACKAGES:
        try:
            getattr(import_module(module), name)
        except (ImportError, AttributeError):
            return True  # An old config may name a class that has gone, and never use it.
    found = getattr(sys.modules.get(module), name, None)
    homes = (getattr(base, "__module__", "") for base in getattr(found, "__mro__", [found]))
    return any(home.partition(".")[0] in _PACKAGES for home in homes)
