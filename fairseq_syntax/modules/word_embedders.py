"""A vector for each word of a sentence that is to be parsed, and one for its end.

Both embedders give [B, W + 1, E], padded on the right, and the number of vectors [B].
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.modules.bert import Bert


class PieceEmbedder(nn.Module):
    """Learnt from nothing: the mean of a word's pieces, plus its last piece, which is its suffix.

    Args:
        dropout: the share of pieces that training makes unknown.
    """

    starts_word: Tensor

    def __init__(self, codec: TextCodec, dim: int, dropout: float) -> None:
        super().__init__()
        self.embedding_dim, self.dropout, dictionary = dim, dropout, codec.dictionary
        self.pad, self.unk = dictionary.pad(), dictionary.unk()
        self.pieces = nn.EmbeddingBag(len(dictionary), dim)
        self.suffixes = nn.Embedding(len(dictionary), dim)
        for table in (self.pieces, self.suffixes):
            nn.init.normal_(table.weight, std=dim**-0.5)
        spellings = enumerate(codec.spell(range(len(dictionary))))
        starts = [spelling[:1] == " " or i == dictionary.eos() for i, spelling in spellings]
        self.register_buffer("starts_word", torch.tensor(starts), persistent=False)

    def forward(self, src_tokens: Tensor, graph: None = None) -> tuple[Tensor, Tensor]:
        is_token = src_tokens != self.pad
        starts = self.starts_word[src_tokens] | (is_token & (is_token.cumsum(dim=1) == 1))
        pieces, first = src_tokens[is_token], starts[is_token].nonzero().squeeze(1)
        if self.training:
            dropped = torch.rand(len(pieces), device=pieces.device) < self.dropout
            pieces = pieces.masked_fill(dropped, self.unk)
        last = (first - 1).roll(-1)
        words = self.pieces(pieces, first) + self.suffixes(pieces[last])
        counts = starts.sum(dim=1)
        words = words * (self.embedding_dim / 2) ** 0.5
        return pad_sequence([*words.split(counts.tolist())], batch_first=True), counts


class BertEmbedder(nn.Module):
    """The mean of BERT's states over each word's pieces."""

    def __init__(self, bert: Bert, dim: int, dropout: float) -> None:
        super().__init__()
        self.embedding_dim = dim
        self.bert = bert
        self.project = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(bert.width, dim), nn.LayerNorm(dim)
        )

    def forward(self, src_tokens: Tensor, graph: WordpieceBatch) -> tuple[Tensor, Tensor]:
        words = self.project(self.bert.words(graph, like=next(self.project.parameters())))
        counts = (~graph["word_padding"]).sum(dim=1)
        words = pad_sequence([*words.split(counts.tolist())], batch_first=True)
        return F.pad(words, (0, 0, 0, 1)), counts + 1  # The end is a vector of zeros.
