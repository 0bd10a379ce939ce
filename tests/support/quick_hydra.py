"""Spares hydra the work that it would repeat for every command that runs in this process.

fairseq hands each command's flags to hydra as 300 overrides, and hydra takes half a second to read
the same defaults and parse the same strings again. Here it does each of those once. Every value
still goes through hydra's own parser and checks. test_hydra.py compares the result with plain
hydra's, which is also what spawned commands use.
"""

import copy
import functools
from pathlib import Path

import hydra
from fairseq.dataclass import utils
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

PLAIN = {"initialize": utils.initialize, "compose": utils.compose}


def install():
    if hydra.__version__.startswith("1.3."):  # Other versions have other insides.
        utils.initialize, utils.compose = _initialize, _compose


def _initialize(config_path):
    """hydra would find its caller's folder by reading the source of the whole stack."""
    folder = Path(utils.__file__).parent / config_path
    return hydra.initialize_config_dir(str(folder))


def _compose(name, overrides, strict):
    """A choice is like `task=translation`, and a value like `task.data=folder`."""
    choices = tuple(text for text in overrides if "." not in text.partition("=")[0])
    values = [_parse(text) for text in overrides if text not in choices]
    cfg = copy.deepcopy(_defaults(name, choices))
    ConfigLoaderImpl._apply_overrides_to_config(values, cfg)
    OmegaConf.set_struct(cfg, strict)
    return cfg


@functools.cache
def _defaults(name, choices):
    return hydra.compose(name, list(choices))


@functools.cache
def _parse(override):
    return _parser().parse_overrides([override])[0]


_parser = functools.cache(OverridesParser.create)
