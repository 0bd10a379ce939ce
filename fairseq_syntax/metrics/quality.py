"""Quality estimation without references, by a TransQuest-style model."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from fairseq_syntax.bert_positions import usable_positions
from fairseq_syntax.device import choose_device
from fairseq_syntax.errors import InputError

logger = logging.getLogger(__name__)

_BATCH = 16
_TRANSQUEST_LENGTH = 128


class QualityModel:
    """A sequence classifier with one output, which reads a source and its translation as a pair.

    `name` is a name on the hub or a folder. The model runs on a GPU if there is one, unless `cpu`.
    """

    def __init__(self, name: str, cpu: bool = False) -> None:
        import transformers

        from fairseq_syntax.compat.pretrained import load_pretrained, read_config

        failure = f"cannot load the quality model {name}"
        try:
            saved = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
        except Exception as error:  # The tokenizers library has no narrower one.
            raise InputError(f"{failure}: {error}") from None
        kind = transformers.AutoModelForSequenceClassification
        model, missing = load_pretrained(kind, name, read_config(saved.to_json_string()), failure)
        if missing:
            raise InputError(f"{name} is no quality model: it has no trained {missing[0]}")
        if (outputs := model.config.num_labels) != 1:
            raise InputError(f"{name} is no quality model: it has {outputs} outputs, not one")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{name} has no tokeniser files; save them beside the weights")
        self.model = model.to(choose_device(cpu))
        limits = self.tokenizer.model_max_length, usable_positions(model.config), _own_length(name)
        self.max_length = min(limits)
        self.signature = (
            f"model:{name}|maxlen:{self.max_length}|transformers:{transformers.__version__}"
        )

    def score(self, sources: Sequence[str], translations: Sequence[str]) -> list[float]:
        """The raw output for each pair. One that is too long loses the end of its longer side."""
        import torch

        order = sorted(range(len(sources)), key=lambda i: len(sources[i]) + len(translations[i]))
        scores = [0.0] * len(order)
        cut = 0
        for start in tqdm(range(0, len(order), _BATCH), "estimating", leave=False, disable=None):
            indices = order[start : start + _BATCH]
            batch = self.tokenizer(
                [sources[i] for i in indices],
                [translations[i] for i in indices],
                padding=True,
                truncation=True,
                max_length=self.max_length,
                return_tensors="pt",
            )
            cut += int((batch["attention_mask"].sum(1) == self.max_length).sum())
            with torch.inference_mode():
                outputs = self.model(**batch.to(self.model.device)).logits[:, 0]
            for index, score in zip(indices, outputs.tolist()):
                scores[index] = score
        if cut:
            logger.warning(
                "%d pairs reach the limit of %d pieces and end there", cut, self.max_length
            )
        return scores


def _own_length(name: str) -> int:
    """The pieces that TransQuest would read: what a folder's settings say, or its default."""
    path = Path(name, "model_args.json")
    try:
        settings = json.loads(path.read_bytes()) if path.is_file() else {}
        return int(settings.get("max_seq_length", _TRANSQUEST_LENGTH))
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged: expected JSON with a max_seq_length") from None
