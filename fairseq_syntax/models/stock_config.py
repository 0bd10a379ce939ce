"""fairseq's TransformerConfig, from a model's flags."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from fairseq.models.transformer import TransformerConfig, TransformerEncoderBase

from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.models.syntax_model import Task

_SIZES = {"embed_dim": 256, "ffn_embed_dim": 512, "layers": 2, "attention_heads": 4}
SMALL_TRANSFORMER = {f"{side}_{k}": n for side in ("encoder", "decoder") for k, n in _SIZES.items()}


def flag_names(config: type) -> list[str]:
    return [field.name for field in fields(config) if field.name != "_name"]


def transformer_config(cfg: Any, task: Task, config: type) -> TransformerConfig:
    flags = {name: getattr(cfg, name) for name in flag_names(config)}
    for side in ("source", "target"):
        flags[f"max_{side}_positions"] = getattr(task.cfg, f"max_{side}_positions")
    if "activation_fn" in flags:
        flags["activation_fn"] = str(flags["activation_fn"])
    return TransformerConfig.from_namespace(Namespace(**flags))


def check_heads(cfg: Any, heads: str, width: str) -> None:
    """Refuse a number of heads that does not divide the width. Both are names of flags."""
    if getattr(cfg, heads) < 1 or getattr(cfg, width) % getattr(cfg, heads):
        raise InputError(f"{flag_name(heads)} must divide {flag_name(width)}")


def freeze_unused_copies(encoder: TransformerEncoderBase) -> None:
    """In 0.12.2 each layer has some. With no gradient they would stop distributed training."""
    for layer in encoder.layers:
        for weights in layer.parameters(recurse=False):
            weights.requires_grad_(False)
