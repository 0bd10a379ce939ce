"""Gives a Transformer backbone its shape and its weights, as for --init-from-transformer."""

import logging
from pathlib import Path
from typing import Any

from fairseq.models.transformer import TransformerModel
from torch import Tensor

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.pretrained.origin import check_loss, check_origin
from fairseq_syntax.models.pretrained.shape import take_shape
from fairseq_syntax.models.syntax_model import Task

logger = logging.getLogger(__name__)

_BACKBONE = ("encoder.", "decoder.")


def read_start(flags: Any, path: str, task: Task, kind: str) -> dict[str, Any] | None:
    """The checkpoint that a training run starts from, if any. Its shape goes into `flags`.

    That is the one that the run restores, which must be of this `kind`, or else the one in `path`.
    """
    if restored := task.restored_checkpoint:
        path, kinds = str(restored), [kind]
    elif not (path and task.is_fresh_start):
        return None
    elif Path(path).is_file():
        kinds = ["transformer", "syntax_transformer"]
    else:
        raise InputError(
            f"--init-from-transformer: there is no file {path}. It takes the checkpoint of a "
            "fairseq Transformer, such as an exported folder's model.pt"
        )
    take_shape(flags, state := read_checkpoint(path), path, *kinds)
    return state


def load_backbone(
    model: TransformerModel, state: dict[str, Any], path: str, vocabularies: Vocabularies
) -> None:
    """Give a model of the backbone's shape its weights, if they were trained for this data."""
    is_compared = check_origin(state, Path(path), vocabularies)
    model.upgrade_state_dict(theirs := of_backbone(state["model"]))
    ours = model.state_dict()
    trained = {name for name in of_backbone(ours) if name.endswith((".weight", ".bias"))}
    for name in sorted(trained | (theirs.keys() - ours.keys())):
        check_shape(name, theirs.get(name), ours.get(name), path)
    model.load_state_dict(ours | theirs)
    if not is_compared:
        check_loss(model, Path(path), vocabularies)
    logger.info("the sizes and weights are those of the Transformer in %s", path)


def of_backbone(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if name.startswith(_BACKBONE)}


def check_shape(name: str, theirs: Tensor | None, ours: Tensor | None, path: str) -> None:
    if _shape(theirs) != _shape(ours):
        raise InputError(
            f"--init-from-transformer: {name} is {_shape(theirs)} in {path}, "
            f"but {_shape(ours)} in this model. Are the dictionaries the same?"
        )


def _shape(weights: Tensor | None) -> str:
    return "missing" if weights is None else " × ".join(map(str, weights.shape))
