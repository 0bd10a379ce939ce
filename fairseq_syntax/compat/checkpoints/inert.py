"""Reads the objects in old checkpoints as data, without building their classes."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

_NODES = ("Any", "Boolean", "Float", "Integer", "String")
NAMES = (
    # fairseq 0.6 to 0.9 saved its meters whole.
    *(f"fairseq.meters.{kind}Meter" for kind in ("Average", "Stopwatch", "Time")),
    # For a while after 0.10, it saved its settings as a DictConfig, which is made of these.
    *("omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig"),
    *("omegaconf.base.ContainerMetadata", "omegaconf.base.Metadata"),
    *(f"omegaconf.nodes.{kind}Node" for kind in _NODES),
    *(f"builtins.{kind}" for kind in ("bool", "dict", "float", "int", "list", "str")),
    *("collections.defaultdict", "typing.Any"),
)


class Inert:
    """Stands for any of `NAMES`. It takes the object's attributes, and does nothing."""

    def __init__(self, *_: object) -> None:
        pass


def plain_values(settings: Any, change: Callable[[Any], Any] = lambda value: value) -> Any:
    """Settings with dicts and lists where omegaconf's objects were, and `change` of each value."""
    if isinstance(settings, Inert):
        return plain_values(vars(settings).get("_content", vars(settings).get("_val")), change)
    if isinstance(settings, Namespace):
        return Namespace(**plain_values(vars(settings), change))
    if isinstance(settings, dict):
        return {key: plain_values(value, change) for key, value in settings.items()}
    if isinstance(settings, list):
        return [plain_values(value, change) for value in settings]
    return change(settings)
