"""fairseq's Transformer decoder over the SGB encoder."""

from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.transformer import TransformerConfig, TransformerDecoderBase
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn

from fairseq_syntax.modules.tree_decoder import EncoderOut


class DualAttention(nn.Module):
    """SGBD's two attentions, concatenated and projected, in the place of a layer's one."""

    def __init__(self, source: MultiheadAttention, graph: MultiheadAttention) -> None:
        super().__init__()
        self.source = source
        self.graph = graph
        self.join = nn.Linear(2 * source.embed_dim, source.embed_dim)

    def forward(
        self,
        query: Tensor,
        key: tuple[Tensor, Tensor],
        value: tuple[Tensor, Tensor],
        key_padding_mask: tuple[Tensor, Tensor],
        **options: Any,
    ) -> tuple[Tensor, Tensor | None]:
        """Keys, values and masks come in pairs. The weights returned are the first attention's."""
        first, weights = self.source(query, key[0], value[0], key_padding_mask[0], **options)
        options |= {"need_weights": False, "need_head_weights": False}
        second, _ = self.graph(query, key[1], value[1], key_padding_mask[1], **options)
        return self.join(torch.cat([first, second], dim=2)), weights


class SGBDecoder(TransformerDecoderBase):
    """The decoder of all three models.

    Args:
        dual: each layer also attends to the encoder's `graph_out`.
    """

    def __init__(
        self, cfg: TransformerConfig, dictionary: Dictionary, embed_tokens: nn.Embedding, dual: bool
    ) -> None:
        super().__init__(cfg, dictionary, embed_tokens)
        self.dual = dual
        for layer in self.layers if dual else ():
            second = layer.build_encoder_attention(layer.embed_dim, cfg)
            layer.encoder_attn = DualAttention(layer.encoder_attn, second)

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: EncoderOut, **options: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """As fairseq's, with the attention [B, T, S] folded back onto the source tokens."""
        memory: dict[str, Any] = encoder_out
        if self.dual:
            # The layers hand these two to their cross-attention without looking at them.
            memory = {
                "encoder_out": [(*memory["encoder_out"], *memory["graph_out"])],
                "encoder_padding_mask": [
                    (*memory["encoder_padding_mask"], *memory["graph_padding_mask"])
                ],
            }
        features, extra = super().extract_features(prev_output_tokens, memory, **options)
        weights = extra["attn"][0]
        anchors = encoder_out["anchors"][0].unsqueeze(1).expand_as(weights)
        folded = weights.new_zeros(*weights.shape[:2], encoder_out["src_tokens"][0].size(1))
        return features, extra | {"attn": [folded.scatter_add(2, anchors, weights)]}
