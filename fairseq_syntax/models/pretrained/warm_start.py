"""Starts a tree model from a stock Transformer's checkpoint."""

import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from fairseq.models.transformer import TransformerModel
from torch import nn

from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.models.pretrained.checkpoint import check_shape, load_backbone, read_start
from fairseq_syntax.models.syntax_model import Task
from fairseq_syntax.models.tree_model import TreeModel

# Where the stock decoder's weights go. The encoder's keep their names.
_MOVES = {
    "decoder.embed_tokens.": "decoder.embed_words.",
    "decoder.output_projection.": "decoder.head.words.",
    "decoder.": "decoder.words.",
}
_MOVED = re.compile("|".join(f"^{re.escape(prefix)}" for prefix in _MOVES))
_SHARED = ("encoder.", "decoder.words.", "decoder.embed_words.", "decoder.head.words.weight")
# These change what the same weights compute.
_UNSUPPORTED = ("no_scale_embedding", "no_token_positional_embeddings", "cross_self_attention")


def take_flags(cfg: Any, task: Task, names: Iterable[str]) -> None:
    """Set these flags as the Transformer had them, or the checkpoint that the run resumes."""
    shape, path = Namespace(), cfg.init_from_transformer
    read_start(shape, path, task, cfg._name)
    for name in _UNSUPPORTED:
        if getattr(shape, name):
            raise InputError(f"{path} was trained with {flag_name(name)}, which tree models lack")
    for name in names:
        setattr(cfg, name, getattr(shape, name))


def start_from_transformer(model: TreeModel, path: str, task: Task) -> None:
    """Copy its weights, so that the model begins with that Transformer's word probabilities."""
    state = read_start(shape := Namespace(), path, task, "transformer")
    assert state
    backbone = TransformerModel.build_model(shape, task)
    load_backbone(backbone, state, path, task.vocabularies)
    theirs = {_MOVED.sub(lambda m: _MOVES[m[0]], k): v for k, v in backbone.state_dict().items()}
    ours = model.state_dict()
    trained = [n for n, p in model.named_parameters(remove_duplicate=False) if p.requires_grad]
    extra = [name for name in theirs.keys() - ours.keys() if not name.endswith("version")]
    for name in sorted(extra + [name for name in trained if name.startswith(_SHARED)]):
        check_shape(name, theirs.get(name), ours.get(name), path)
        ours[name].copy_(theirs[name])
    join = model.decoder.get_submodule("join")
    for silent in (*join.parameters(), model.decoder.head.words.bias):
        nn.init.zeros_(silent)
