"""The states of a frozen network, for --bert-cache or --transformer-cache."""

from itertools import chain
from pathlib import Path
from typing import Any

from torch import nn

from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.state_cache import BertCache, StateCache, buffers
from fairseq_syntax.models.syntax_transformer.model import SyntaxTransformerModel
from fairseq_syntax.modules.bert import find_bert
from fairseq_syntax.tasks.config import SyntaxTranslationConfig


def open_cache(
    cfg: SyntaxTranslationConfig, models: nn.ModuleList, dataset: SyntaxDataset
) -> StateCache | None:
    if cfg.bert_cache and (bert := find_bert(models)):
        return BertCache(Path(cfg.bert_cache), bert, dataset.pieces, dataset.bert)
    if cfg.transformer_cache and isinstance(model := models[0], SyntaxTransformerModel):
        return TransformerCache(Path(cfg.transformer_cache), model, dataset)
    return None


class TransformerCache(StateCache):
    """The top of a frozen decoder, for the sentences that have a tree."""

    name = "Transformer"

    def __init__(self, folder: Path, model: SyntaxTransformerModel, dataset: SyntaxDataset) -> None:
        pairs = dataset.dataset

        def collate(rows: list[int]) -> dict[str, Any]:
            batch = pairs.collater([pairs[index] | {"id": i} for i, index in enumerate(rows)])
            order = batch["id"].argsort()  # fairseq has sorted them by length.
            return {key: tensor[order] for key, tensor in batch["net_input"].items()}

        weights = [*model.encoder.parameters(), *model.decoder.parameters()]
        parsed = (pairs[index] for index in dataset.has_tree.nonzero()[0])
        ids = (pair[side].numpy() for pair in parsed for side in ("source", "target"))
        identity = chain([dataset.has_tree], buffers(weights), ids)
        sizes, self.other_sizes = pairs.tgt_sizes * dataset.has_tree, pairs.src_sizes
        super().__init__(folder, identity, sizes, weights[0], collate, model.read)
