"""A Transformer decoder's layers as the tree decoder's word context."""

from typing import Any

import torch
from fairseq.modules import FairseqDropout, LayerNorm, MultiheadAttention, PositionalEmbedding
from fairseq.modules.transformer_layer import TransformerDecoderLayerBase
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.tree.word_context import Context, EncoderOut, WordContext


class TransformerContext(WordContext):
    """Its weights have the names that they have in fairseq's TransformerDecoder.

    Args:
        cfg: fairseq's TransformerConfig.
    """

    is_residual = True

    def __init__(self, cfg: Any, pad: int) -> None:
        super().__init__()
        dim, layers = cfg.decoder.embed_dim, cfg.decoder.layers
        self.output_dim = dim
        self.heads = cfg.decoder.attention_heads
        self.pad = pad
        self.embed_positions = PositionalEmbedding(
            cfg.max_target_positions, dim, pad, learned=cfg.decoder.learned_pos
        )
        self.layernorm_embedding = LayerNorm(dim) if cfg.layernorm_embedding else nn.Identity()
        self.dropout = FairseqDropout(cfg.dropout)
        self.layers: Any = nn.ModuleList(TransformerDecoderLayerBase(cfg) for _ in range(layers))
        self.layer_norm = LayerNorm(dim) if cfg.decoder.normalize_before else nn.Identity()

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Context:
        length = words.size(1)
        x = self._embed(words, 0, length).transpose(0, 1)
        future = x.new_full((length, length), -torch.inf).triu(1)
        states, padding = encoder_out["encoder_out"][0], encoder_out["encoder_padding_mask"][0]
        for layer in self.layers:
            x = layer(x, states, padding, self_attn_mask=future)[0]
        return Context(self.layer_norm(x).transpose(0, 1))

    def prepare(self, encoder_out: EncoderOut) -> list[Tensor]:
        """A mask [B, S], False at padding, and each layer's keys and values [B, S, 2E]."""
        states = encoder_out["encoder_out"][0].transpose(0, 1)
        projections = [_keys_and_values(layer.encoder_attn, states) for layer in self.layers]
        return [~encoder_out["encoder_padding_mask"][0], *projections]

    def read(
        self, words: Tensor, state: list[Tensor], source: list[Tensor], position: int
    ) -> tuple[Context, list[Tensor]]:
        """The layers' own arithmetic, with one copy of the source for all of a sentence's prefixes.

        The state is each layer's keys and values [B × K, position, 2E].
        """
        x, is_token, caches = self._embed(words, position, position + 1), source[0], []
        for index, (layer, of_source) in enumerate(zip(self.layers, source[1:])):
            own, norm, first = layer.self_attn, layer.self_attn_layer_norm, layer.normalize_before
            inputs = (norm(x) if first else x).flatten(0, 1).unsqueeze(1)
            latest = _keys_and_values(own, inputs)
            caches.append(torch.cat([state[index], latest], dim=1) if state else latest)
            x = x + self._attend(own, inputs, caches[-1]).view_as(x)
            x, norm = x if first else norm(x), layer.encoder_attn_layer_norm
            inputs = norm(x) if first else x
            x = x + self._attend(layer.encoder_attn, inputs, of_source, is_token[:, None, None])
            x, norm = x if first else norm(x), layer.final_layer_norm
            x = x + layer.fc2(layer.activation_fn(layer.fc1(norm(x) if first else x)))
            x = x if first else norm(x)
        return Context(self.layer_norm(x)), caches

    def _attend(
        self,
        attention: MultiheadAttention,
        inputs: Tensor,
        cache: Tensor,
        mask: Tensor | None = None,
    ) -> Tensor:
        """From `inputs` [N, K, E] to keys and values [N, T, 2E], where `mask` is True."""
        queries = attention.q_proj(inputs).unflatten(2, (self.heads, -1)).transpose(1, 2)
        keys, values = cache.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        found = F.scaled_dot_product_attention(queries, keys, values, mask)
        return attention.out_proj(found.transpose(1, 2).flatten(2))

    def _embed(self, words: Tensor, start: int, stop: int) -> Tensor:
        """Add the positions from `start` to `stop` to `words` [B, ·, E]."""
        no_padding = torch.full((1, stop), self.pad + 1, device=words.device)
        x = words + self.embed_positions(no_padding)[:, start:].to(words)
        return self.dropout(self.layernorm_embedding(x))


def _keys_and_values(attention: MultiheadAttention, inputs: Tensor) -> Tensor:
    return torch.cat([attention.k_proj(inputs), attention.v_proj(inputs)], dim=2)
