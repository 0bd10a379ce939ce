"""A Transformer decoder's layers as the tree decoder's word context."""

from typing import Any, NamedTuple

import torch
from fairseq.modules import FairseqDropout, LayerNorm, PositionalEmbedding
from fairseq.modules.transformer_layer import TransformerDecoderLayerBase
from torch import Tensor, nn

from fairseq_syntax.modules.word_context import EncoderOut, Prefix, WordContext


class Source(NamedTuple):
    projections: Tensor  # [layers, keys and values, B, heads, S, head width]
    padding: Tensor  # [B, S], True at padding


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
        x = self._embed(words, torch.arange(length, device=words.device)).transpose(0, 1)
        future = x.new_full((length, length), -torch.inf).triu(1)
        states, padding = encoder_out["encoder_out"][0], encoder_out["encoder_padding_mask"][0]
        for layer in self.layers:
            x = layer(x, states, padding, self_attn_mask=future)[0]
        return self.layer_norm(x).transpose(0, 1)

    def prepare(self, encoder_out: EncoderOut) -> Source:
        states = encoder_out["encoder_out"][0].transpose(0, 1)
        attentions = [layer.encoder_attn for layer in self.layers]
        projections = [project(states) for a in attentions for project in (a.k_proj, a.v_proj)]
        padding = encoder_out["encoder_padding_mask"][0]
        return Source(self._by_head(torch.cat(projections, dim=2)), padding)

    def read(self, prefix: Prefix, source: Source) -> Tensor:
        x = self._embed(prefix.word, prefix.length).unsqueeze(0)
        earlier = self._by_head(prefix.earlier[:, :, self.output_dim :])
        unused = torch.arange(earlier.size(4), device=x.device) >= prefix.length.unsqueeze(1)
        projections = source.projections.index_select(2, prefix.sentence)
        padding = source.padding[prefix.sentence]
        latest = []
        for layer, own, of_source in zip(self.layers, earlier, projections):
            buffers: dict[str, Any] = {}
            x = layer(
                x,
                encoder_out=x,  # Never read, but without one the layer skips the source.
                incremental_state=buffers,
                prev_self_attn_state=[*own, unused],
                prev_attn_state=[*of_source, padding],
            )[0]
            saved = layer.self_attn._get_input_buffer(buffers)
            latest += [saved[name][:, :, -1].flatten(1) for name in ("prev_key", "prev_value")]
        return torch.cat([self.layer_norm(x[0]), *latest], dim=1)

    def _embed(self, words: Tensor, positions: Tensor) -> Tensor:
        """Add their `positions` [T] to `words` [..., T, E]."""
        no_padding = positions.new_full((1, int(positions.max()) + 1), self.pad + 1)
        x = words + self.embed_positions(no_padding)[0, positions].to(words)
        return self.dropout(self.layernorm_embedding(x))

    def _by_head(self, projections: Tensor) -> Tensor:
        """[N, T, layers * 2 * E] to [layers, 2, N, heads, T, head width]."""
        parts = projections.unflatten(2, (len(self.layers), 2, self.heads, -1))
        return parts.permute(2, 3, 0, 4, 1, 5).contiguous()
