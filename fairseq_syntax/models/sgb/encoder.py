"""The encoder of Dai, Sharoff and de Kamps (2023): BERT, and graph attention over its words."""

from collections.abc import Mapping

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.graph_encoder import GraphBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.sgb.reordered import Reordered
from fairseq_syntax.modules.bert import Bert
from fairseq_syntax.modules.graph_attention import GraphAttention
from fairseq_syntax.modules.tree_decoder import EncoderOut


class SGBEncoder(FairseqEncoder):
    """Its output is the pieces' states h_B, then the words' states h_G, along the sequence.

    Args:
        gat: None for BERT alone.
        graph_ffn: if given, `graph_out` is FFN(h_G), for SGBD's second attention.
        edges: "parse", or the control that replaces it.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        bert: Bert,
        gat: GraphAttention | None,
        graph_ffn: nn.Module | None,
        *,
        dim: int,
        dropout: float,
        edges: str,
    ) -> None:
        super().__init__(dictionary)
        self.bert = bert
        self.project = nn.Sequential(nn.Linear(bert.width, dim), nn.LayerNorm(dim))
        self.gat = gat
        if gat:
            self.graph_norm = nn.LayerNorm(dim)
        self.graph_ffn = graph_ffn
        self.dropout = nn.Dropout(dropout)
        self.edges = edges

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor, graph: GraphBatch | None = None
    ) -> EncoderOut:
        """States are [P + W, B, dim]; masks are [B, P + W] and True at padding."""
        if graph is None:
            raise InputError("this model reads parses, and the batch has none")
        pieces = graph["states"] if "states" in graph else self.bert(graph["windows"])
        pieces = pieces.to(next(self.project.parameters()))
        states, padding = self.project(pieces), graph["piece_padding"]
        out = {}
        if self.gat:
            words = self._words(pieces, graph, self.gat)
            states = torch.cat([states, _pad(words, graph)], dim=1)
            padding = torch.cat([padding, graph["word_padding"]], dim=1)
            if self.graph_ffn:
                graph_out = _pad(self.dropout(self.graph_ffn(words)), graph)
                out["graph_out"] = [graph_out.transpose(0, 1)]
                out["graph_padding_mask"] = [graph["word_padding"]]
        return out | {
            "encoder_out": [self.dropout(states).transpose(0, 1)],
            "encoder_padding_mask": [padding],
            "anchors": [graph["anchors"][:, : padding.size(1)]],
            "src_tokens": [src_tokens],
        }

    def _words(self, pieces: Tensor, graph: GraphBatch, gat: GraphAttention) -> Tensor:
        """h_G [M, dim], from the mean of each word's pieces."""
        words = F.embedding_bag(graph["word_pieces"], pieces.flatten(0, 1), graph["word_starts"])
        edges = graph["edges"][self.edges]
        # A control must not see the parse's relations either.
        relations = graph["relations"] if self.edges == "parse" else torch.zeros_like(edges[0])
        return self.graph_norm(gat(words, edges, relations))

    def reorder_encoder_out(
        self, encoder_out: Mapping[str, list[Tensor]], new_order: Tensor
    ) -> Reordered:
        return Reordered(encoder_out, new_order)


def _pad(words: Tensor, graph: GraphBatch) -> Tensor:
    """[M, dim] to [B, W, dim]."""
    padded = words.new_zeros(graph["word_padding"].numel(), words.size(1))
    padded = padded.index_copy(0, graph["word_places"], words)
    return padded.unflatten(0, graph["word_padding"].shape)
