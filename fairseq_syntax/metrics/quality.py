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
        self.cut_length = _transquest_length(name)
        limit = min(self.tokenizer.model_max_length, usable_positions(model.config))
        self.max_length = min(limit, self.cut_length or limit)
        self.signature = (
            f"model:{name}|maxlen:{self.max_length}|transformers:{transformers.__version__}"
        )

    def score(self, sources: Sequence[str], translations: Sequence[str]) -> list[float]:
        """The raw output for each pair. Only a TransQuest model cuts a pair, as it was trained."""
        import torch

        pairs = [*zip(sources, translations)]
        sizes = [*map(len, self.tokenizer(pairs, verbose=False)["input_ids"])]
        if long := [number for number, size in enumerate(sizes, 1) if size > self.max_length]:
            problem = f"{len(long):,} pairs, first in line {long[0]}, pass the quality model's"
            problem += f" limit of {self.max_length} pieces"
            if not self.cut_length:
                raise InputError(f"{problem}; split those lines into sentences")
            logger.warning("%s, and are cut there as TransQuest cuts them", problem)
        order, scores = torch.tensor(sizes).argsort(stable=True), torch.empty(len(pairs))
        for rows in tqdm(order.split(_BATCH), "estimating", leave=False, disable=None):
            batch = self.tokenizer(
                [pairs[row] for row in rows],
                padding=True,
                truncation=True,
                max_length=self.max_length,
                return_tensors="pt",
            )
            with torch.no_grad():
                scores[rows] = self.model(**batch.to(self.model.device)).logits[:, 0].cpu()
        return scores.tolist()


def _transquest_length(name: str) -> int | None:
    """The pieces that TransQuest reads, if the model has its settings."""
    from transformers.utils import cached_file

    try:
        path = Path(cached_file(name, "model_args.json") or "")
        return int(json.loads(path.read_bytes())["max_seq_length"])
    except OSError:
        return None
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged: expected JSON with a max_seq_length") from None
