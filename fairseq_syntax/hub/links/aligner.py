"""Links from a multilingual encoder, as in SimAlign and awesome-align."""

from itertools import chain

import torch
from fairseq import utils
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.compat.pretrained import read_config
from fairseq_syntax.data.annotations.wordpieces import make_windows
from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.hub.links.projection import Links, Words
from fairseq_syntax.models.pretrained.bert import build_bert

_DEPTH = 0.6  # The share of the layers that are run: 7 of 12.
_SHARPNESS = 30


class Aligner:
    """`name` is that of a BERT on the hub, or a folder."""

    def __init__(self, name: str) -> None:
        self.tokenizer = BertTokenizer.from_pretrained(name)
        layers = round(_DEPTH * read_config(self.tokenizer.config).num_hidden_layers)
        self.bert = build_bert(self.tokenizer.config, name, layers, frozen=True)

    @torch.no_grad()
    def links(self, source: str, text: str, device: torch.device) -> Links:
        """Two pieces are linked by the geometric mean of both softmaxes of their cosines."""
        sides, spec = (Words(source), Words(text)), self.tokenizer.spec
        pieces = [[*map(self.tokenizer.word, words.texts)] for words in sides]
        ids = [torch.tensor([spec.first, *chain(*words), spec.last]) for words in pieces]
        windows = utils.apply_to_sample(lambda x: x.to(device), make_windows(ids, spec))
        states = F.normalize(self.bert.to(device)(windows), dim=2).cpu()
        ours, theirs = (own[1 : len(size) - 1] for own, size in zip(states, ids))
        scores = _SHARPNESS * (theirs @ ours.T).double()
        weights = (scores.softmax(dim=0) * scores.softmax(dim=1)).sqrt()
        return Links.of(_by_word(_by_word(weights.T, pieces[0]).T, pieces[1]).numpy(), *sides)


def _by_word(rows: Tensor, words: list[list[int]]) -> Tensor:
    """The sum of the rows of each word's pieces."""
    owners = torch.tensor([n for n, word in enumerate(words) for _ in word], dtype=torch.long)
    return rows.new_zeros(len(words), rows.size(1)).index_add(0, owners, rows)
