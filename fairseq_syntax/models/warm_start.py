"""Starts a tree model from a stock Transformer's checkpoint."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairseq.models.transformer import TransformerConfig
from torch import Tensor, nn

from fairseq_syntax.compat.checkpoints import read_checkpoint
from fairseq_syntax.data.vocabularies import Vocabularies, load_dictionary
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.models.tree_model import TreeModel
from fairseq_syntax.models.vocabulary_check import check_fingerprints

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
    if not Path(path).is_file():
        raise InputError(f"--init-from-transformer: there is no file {path}")
    state = read_checkpoint(path)
    if "decoder.layers.0.encoder_attn.k_proj.weight" not in state["model"]:
        raise InputError(f"--init-from-transformer: {path} is not a stock Transformer")
    _check_flags(TransformerConfig.from_namespace(state["cfg"]["model"]), flags, path)
    _check_dictionaries(state, vocabularies, path)
    theirs = {_MOVED.sub(lambda m: _MOVES[m[0]], k): v for k, v in state["model"].items()}
    ours = model.state_dict()
    trained = [n for n, p in model.named_parameters(remove_duplicate=False) if p.requires_grad]
    extra = [name for name in theirs.keys() - ours.keys() if not name.endswith("version")]
    for name in sorted(extra + [name for name in trained if name.startswith(_SHARED)]):
        if _shape(theirs.get(name)) != _shape(ours.get(name)):
            raise InputError(
                f"--init-from-transformer: {name} is {_shape(theirs.get(name))} in {path}, "
                f"but {_shape(ours.get(name))} in this model. Are the dictionaries the same?"
            )
        ours[name].copy_(theirs[name])
    for silent in (*model.decoder.join.parameters(), model.decoder.head.words.bias):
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


def _check_dictionaries(state: dict[str, Any], vocabularies: Vocabularies, path: str) -> None:
    """A stock checkpoint holds no dictionaries, but its data folder may still be in its place."""
    saved = (state.get("task_state") or {}).get("fingerprints", {})
    check_fingerprints(saved, vocabularies.fingerprints())
    folder, task = vocabularies.folder, state["cfg"]["task"]
    data = Path(str(getattr(task, "data", "")).split(":")[0])
    for side in ("source", "target"):
        # A checkpoint names its languages only if they were given as flags.
        language, text = getattr(task, f"{side}_lang", None), getattr(vocabularies, side)
        theirs = data / f"dict.{language or getattr(folder, side)}.txt"
        if theirs.is_file() and load_dictionary(theirs).symbols != text.dictionary.symbols:
            raise InputError(
                f"{path} was trained with {theirs}, which is not the {side} dictionary of "
                f"{folder.path}; preprocess with its files as --srcdict and --tgtdict"
            )
        if not saved and not theirs.is_file():
            logger.warning("%s is gone, so only the size of that dictionary is checked", theirs)


def _shape(weights: Tensor | None) -> str:
    return "missing" if weights is None else " × ".join(map(str, weights.shape))
