"""What all our models share."""

from typing import Any

from fairseq import hub_utils
from fairseq.models import BaseFairseqModel

from fairseq_syntax.compat.checkpoints import without_code
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub import Translator


class SyntaxModel(BaseFairseqModel):
    @classmethod
    def from_pretrained(
        cls,
        model_name_or_path: str,
        checkpoint_file: str = "model.pt",
        data_name_or_path: str = ".",
        **overrides: Any,
    ) -> Translator:
        """fairseq's loader, for an exported folder or a checkpoint with its data folder."""
        place = str(model_name_or_path), checkpoint_file, str(data_name_or_path)
        with without_code(model_name_or_path):
            loaded = hub_utils.from_pretrained(*place, **overrides)
        return Translator(loaded["task"], loaded["models"])


def vocabularies_of(task: Any, cfg: Any) -> Vocabularies:
    """The vocabularies that the model of `cfg` is built for."""
    if not hasattr(task, "vocabularies"):
        raise InputError(f"{cfg._name} needs --task syntax_translation")
    return task.vocabularies
