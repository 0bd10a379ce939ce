"""Reads the checkpoint that --init-from-transformer names."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from fairseq_syntax.compat.checkpoints import read_checkpoint
from fairseq_syntax.data.vocabularies import Vocabularies, load_dictionary
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.vocabulary_check import check_fingerprints

logger = logging.getLogger(__name__)


def read_host(path: str) -> dict[str, Any]:
    _refuse_hugging_face(Path(path))
    if not Path(path).is_file():
        hint = "; for an exported folder, name its model.pt" * Path(path).is_dir()
        raise InputError(f"--init-from-transformer: there is no file {path}{hint}")
    return read_checkpoint(path)


def _refuse_hugging_face(path: Path) -> None:
    """It may be given as a folder, as a file of weights, or by its name on the hub."""
    route = (
        "only a fairseq Transformer can be a host. To get trees for its output, "
        "translate with it, and then run fairseq-syntax parse on the translations"
    )
    is_weights = path.suffix == ".safetensors" or path.name.startswith("pytorch_model")
    kind = None
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = (path.parent if is_weights else path) / "config.json"
        kind = json.loads(config.read_bytes())["model_type"]
    if kind or is_weights:
        named = f" ({kind})" * bool(kind)
        raise InputError(f"{path} is a Hugging Face sequence-to-sequence model{named}; {route}")
    is_name = not path.is_absolute() and len(path.parts) <= 2 and path.suffix != ".pt"
    if is_name and not Path(path.parts[0]).exists():
        raise InputError(
            f"--init-from-transformer: there is no file {path}. "
            f"If that names a Hugging Face sequence-to-sequence model: {route}"
        )


def check_shape(name: str, theirs: Tensor | None, ours: Tensor | None, path: str) -> None:
    if _shape(theirs) != _shape(ours):
        raise InputError(
            f"--init-from-transformer: {name} is {_shape(theirs)} in {path}, "
            f"but {_shape(ours)} in this model. Are the dictionaries the same?"
        )


def check_dictionaries(state: dict[str, Any], vocabularies: Vocabularies, path: str) -> None:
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
