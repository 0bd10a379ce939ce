"""Strips the syntax heads from a Transformer's checkpoint, so that fairseq alone can load it."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY
from fairseq.models.transformer import TransformerModel, base_architecture
from fairseq.tasks.translation import TranslationConfig

from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.pretrained.checkpoint import of_backbone
from fairseq_syntax.models.pretrained.shape import SHAPE, model_flags
from fairseq_syntax.models.syntax_transformer.model import NAME

_STOCK = "transformer"


def plain_model(state: dict[str, Any], path: Path) -> dict[str, Any]:
    """The checkpoint with a stock model in place of its own. `state["cfg"]` is a dict.

    The model's settings become a dict too. torch 2.6 and later refuse fairseq's usual Namespace.
    """
    flags = Namespace(**model_flags(state))
    arch = getattr(flags, "_name", None) or flags.arch
    if ARCH_MODEL_NAME_REGISTRY.get(arch) not in (NAME, _STOCK):
        raise InputError(f"--plain needs a {NAME} or a {_STOCK}, and {path} is a {arch}")
    base_architecture(flags)
    names = _stock_flags()
    model = {name: value for name, value in vars(flags).items() if name in names}
    return state | {
        "cfg": state["cfg"] | {"model": model | {"_name": _STOCK, "arch": _STOCK}},
        "model": of_backbone(state["model"]),
    }


def plain_settings(cfg: dict[str, Any], folder: DataFolder) -> dict[str, Any]:
    """Those of a checkpoint, under fairseq's own task, and with nothing else that we register."""
    task = {field.name: cfg["task"][field.name] for field in fields(TranslationConfig)}
    languages = {"source_lang": folder.source, "target_lang": folder.target}
    return cfg | {
        "task": task | languages | {"_name": "translation"},
        "criterion": {"_name": "cross_entropy", "sentence_avg": False},
        "optimizer": None,
        "lr_scheduler": None,
        "scoring": None,
    }


def _stock_flags() -> set[str]:
    parser, defaults = ArgumentParser(), Namespace()
    TransformerModel.add_args(parser)
    base_architecture(defaults)
    return {*vars(parser.parse_args([])), *vars(defaults), *SHAPE}
