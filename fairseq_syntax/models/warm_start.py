"""Starts a tree model from a stock Transformer's checkpoint."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from fairseq.models.transformer import TransformerConfig
from torch import nn

from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.models.host import check_dictionaries, check_shape, read_host
from fairseq_syntax.models.tree_model import TreeModel

logger = logging.getLogger(__name__)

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


def start_from_transformer(
    model: TreeModel, path: str, flags: Mapping[str, Any], vocabularies: Vocabularies
) -> None:
    """Copy its weights, so that the model begins with that Transformer's word probabilities.

    Args:
        flags: the values that `model` was built with, which must be the checkpoint's.
    """
    state = read_host(path)
    if "decoder.layers.0.encoder_attn.k_proj.weight" not in state["model"]:
        raise InputError(f"--init-from-transformer: {path} is not a stock Transformer")
    _check_flags(TransformerConfig.from_namespace(state["cfg"]["model"]), flags, path)
    check_dictionaries(state, vocabularies, path)
    theirs = {_MOVED.sub(lambda m: _MOVES[m[0]], k): v for k, v in state["model"].items()}
    ours = model.state_dict()
    trained = [n for n, p in model.named_parameters(remove_duplicate=False) if p.requires_grad]
    extra = [name for name in theirs.keys() - ours.keys() if not name.endswith("version")]
    for name in sorted(extra + [name for name in trained if name.startswith(_SHARED)]):
        check_shape(name, theirs.get(name), ours.get(name), path)
        ours[name].copy_(theirs[name])
    for silent in (
        *model.decoder.get_submodule("join").parameters(),
        model.decoder.head.words.bias,
    ):
        nn.init.zeros_(silent)
    logger.info("starting from the Transformer in %s", path)


def _check_flags(saved: TransformerConfig, flags: Mapping[str, Any], path: str) -> None:
    for name in _UNSUPPORTED:
        if getattr(saved, name):
            raise InputError(f"{path} was trained with {flag_name(name)}, which tree models lack")
    changes = []
    for name, ours in flags.items():
        theirs = getattr(saved, name)
        if name == "share_decoder_input_output_embed" and saved.share_all_embeddings:
            continue
        if isinstance(ours, bool) and ours != bool(theirs):
            changes.append(flag_name(name) if theirs else f"(without {flag_name(name)})")
        elif not isinstance(ours, bool) and str(ours) != str(theirs):
            changes.append(f"{flag_name(name)} {theirs}")
    if changes:
        raise InputError(f"to start from {path}, give the model its shape: {' '.join(changes)}")
