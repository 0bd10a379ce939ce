"""Presets, and the on/off flags that let a user undo what a preset turns on."""

from dataclasses import field, fields, make_dataclass
from typing import Any

from fairseq.dataclass import ChoiceEnum
from fairseq.models import register_model

Switch: Any = ChoiceEnum(["on", "off"])


def option(default: Any, help: str) -> Any:
    """A config field, which fairseq turns into a flag."""
    return field(default=default, metadata={"help": help})


def register_preset(name: str, model: type, config: type, **defaults: Any) -> None:
    """Register `--arch name`: the model, with these defaults in place of the config's.

    Each preset is a config class of its own. fairseq's architecture functions would run after the
    defaults are filled in, and under Hydra not at all.
    """
    declared = {f.name: f for f in fields(config)}
    changed = [
        (key, declared[key].type, field(default=value, metadata=declared[key].metadata))
        for key, value in defaults.items()
    ]
    preset = make_dataclass(f"{config.__name__}_{name}", changed, bases=(config,))
    register_model(name, dataclass=preset)(type(model.__name__, (model,), {}))
