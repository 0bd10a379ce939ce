"""Takes the names of the user's folders and machines out of a model that is to be shared."""

import re
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from fairseq_syntax.compat.checkpoints.inert import plain_values

_PATH = re.compile(r"^(?!\[).*[/\\]")  # A list of sizes, as [(512 // 2, 3)], is none.


def without_paths(settings: Any) -> Any:
    """A checkpoint's settings with each path blank. A trained model needs none of them."""
    return plain_values(settings, lambda x: "" if isinstance(x, str) and _PATH.search(x) else x)


def clear_sentencepiece(path: Path) -> None:
    """A SentencePiece model records the files that it was learnt from, and its own place."""
    model = ModelProto.FromString(path.read_bytes())
    model.trainer_spec.ClearField("input")
    model.trainer_spec.ClearField("model_prefix")
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    path.write_bytes(model.SerializeToString())
