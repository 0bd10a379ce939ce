"""Reads the objects in old checkpoints as data, without building their classes."""

from argparse import Namespace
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


def plain_values(settings: Any) -> Any:
    """Settings with dicts, lists and values where omegaconf's objects were."""
    if isinstance(settings, Inert):
        return plain_values(vars(settings).get("_content", vars(settings).get("_val")))
    if isinstance(settings, Namespace):
        return Namespace(**plain_values(vars(settings)))
    if isinstance(settings, dict):
        return {key: plain_values(value) for key, value in settings.items()}
    return [*map(plain_values, settings)] if isinstance(settings, list) else settings
