"""The states of --bert-cache."""

from itertools import chain
from pathlib import Path

import numpy as np
from torch import nn

from fairseq_syntax.data.annotations.wordpieces import Windows, make_windows
from fairseq_syntax.data.codecs.bert_tokenizer import BertSpec
from fairseq_syntax.data.datasets import IndexedDataset
from fairseq_syntax.data.state_cache import StateCache, buffers


class BertCache(StateCache):
    name = "BERT"

    def __init__(
        self, folder: Path, bert: nn.Module, pieces: IndexedDataset, spec: BertSpec
    ) -> None:
        def collate(rows: list[int]) -> Windows:
            return make_windows([pieces[i] for i in rows], spec)

        ids = (pieces[index].numpy() for index in range(len(pieces)))
        identity = chain([str(spec.window).encode()], buffers(bert.parameters()), ids)
        weight = next(bert.parameters())
        super().__init__(folder, identity, np.asarray(pieces.sizes), weight, collate, bert)
