"""A Transformer decoder's layers as the tree decoder's word context."""

from typing import Any, NamedTuple

import torch
from fairseq.modules import FairseqDropout, LayerNorm, MultiheadAttention, PositionalEmbedding
from fairseq.modules.transformer_layer import TransformerDecoderLayerBase
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.word_context import EncoderOut, Prefix, WordContext


class Source(NamedTuple):
    projections: list[Tensor]  # for each layer, [B, S, 2E]: the keys, then the values
    is_token: Tensor  # [B, S], False at padding


class TransformerContext(WordContext):
    """Its weights have the names that they have in fairseq's TransformerDecoder.

    A state is the last layer's output, then each layer's key and value for the last word. So
    prefixes of any lengths are read together, and nothing is reordered with the beam.

    Args:
        cfg: fairseq's TransformerConfig.
    """

    reads_all_earlier = True

    def __init__(self, cfg: Any, pad: int) -> None:
        super().__init__()
        dim, layers = cfg.decoder.embed_dim, cfg.decoder.layers
        self.output_dim, self.state_dim = dim, (1 + 2 * layers) * dim
        self.heads = cfg.decoder.attention_heads
        self.pad = pad
        self.embed_positions = PositionalEmbedding(
            cfg.max_target_positions, dim, pad, learned=cfg.decoder.learned_pos
        )
        self.layernorm_embedding = LayerNorm(dim) if cfg.layernorm_embedding else nn.Identity()
        self.dropout = FairseqDropout(cfg.dropout)
        self.layers: Any = nn.ModuleList(TransformerDecoderLayerBase(cfg) for _ in range(layers))
        self.layer_norm = LayerNorm(dim) if cfg.decoder.normalize_before else nn.Identity()

    def over_words(self, words: Tensor, encoder_out: EncoderOut) -> Tensor:
        length = words.size(1)
        x = self._embed(words, torch.arange(length, device=words.device), length).transpose(0, 1)
        future = x.new_full((length, length), -torch.inf).triu(1)
        states, padding = encoder_out["encoder_out"][0], encoder_out["encoder_padding_mask"][0]
        for layer in self.layers:
            x = layer(x, states, padding, self_attn_mask=future)[0]
        return self.layer_norm(x).transpose(0, 1)

    def prepare(self, encoder_out: EncoderOut) -> Source:
        states = encoder_out["encoder_out"][0].transpose(0, 1)
        attentions = [layer.encoder_attn for layer in self.layers]
        projections = [torch.cat([a.k_proj(states), a.v_proj(states)], dim=2) for a in attentions]
        return Source(projections, ~encoder_out["encoder_padding_mask"][0])

    def read(self, prefix: Prefix, source: Source) -> Tensor:
        """The layers' own arithmetic, without the copies that their incremental state makes."""
        x, size = (
            self._embed(prefix.word, prefix.length, prefix.earlier.size(1) + 1),
            len(self.layers),
        )
        caches = prefix.earlier[:, :, self.output_dim :].chunk(size, dim=2)
        is_word = torch.arange(caches[0].size(1) + 1, device=x.device) <= prefix.length.unsqueeze(1)
        is_token, latest = source.is_token[prefix.sentence], []
        for layer, cache, of_source in zip(self.layers, caches, source.projections):
            own, norm, first = layer.self_attn, layer.self_attn_layer_norm, layer.normalize_before
            inputs = norm(x) if first else x
            latest.append(torch.cat([own.k_proj(inputs), own.v_proj(inputs)], dim=1))
            cache = torch.cat([latest[-1].unsqueeze(1), cache], dim=1)
            x = x + self._attend(own, inputs, cache, is_word)
            x, norm = x if first else norm(x), layer.encoder_attn_layer_norm
            of_source = of_source.index_select(0, prefix.sentence)
            x = x + self._attend(layer.encoder_attn, norm(x) if first else x, of_source, is_token)
            x, norm = x if first else norm(x), layer.final_layer_norm
            x = x + layer.fc2(layer.activation_fn(layer.fc1(norm(x) if first else x)))
            x = x if first else norm(x)
        return torch.cat([self.layer_norm(x), *latest], dim=1)

    def _attend(
        self, attention: MultiheadAttention, inputs: Tensor, cache: Tensor, is_there: Tensor
    ) -> Tensor:
        """From `inputs` [N, E] to keys and values [N, T, 2E], where `is_there` [N, T] is True."""
        queries = attention.q_proj(inputs).unflatten(1, (self.heads, 1, -1))
        keys, values = cache.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        found = F.scaled_dot_product_attention(queries, keys, values, is_there[:, None, None])
        return attention.out_proj(found.flatten(1))

    def _embed(self, words: Tensor, positions: Tensor, limit: int) -> Tensor:
        """Add their `positions` [T], which are below `limit`, to `words` [..., T, E]."""
        no_padding = positions.new_full((1, limit), self.pad + 1)
        x = words + self.embed_positions(no_padding)[0, positions].to(words)
        return self.dropout(self.layernorm_embedding(x))
