"""fairseq's Transformer decoder over the SGB encoder."""

from collections.abc import Mapping
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.transformer import TransformerConfig, TransformerDecoderBase
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn

from fairseq_syntax.models.sgb.reordered import Reordered

IncrementalState = dict[str, Any]


class DualAttention(nn.Module):
    """SGBD's two attentions, in the place of a layer's one. At first the graph's adds nothing.

    Args:
        projects: concatenate the two results and project them, as the paper does, in place of
            adding them. Each attention ends in a projection of its own, so a sum can compute the
            same. It also learns faster, since no further matrix lies in the source's path.
    """

    def __init__(
        self, source: MultiheadAttention, graph: MultiheadAttention, projects: bool
    ) -> None:
        super().__init__()
        self.source = source
        self.graph = graph
        self.join = nn.Linear(2 * source.embed_dim, source.embed_dim) if projects else None
        if self.join:
            nn.init.eye_(self.join.weight)
            nn.init.zeros_(self.join.bias)
        else:
            nn.init.zeros_(graph.out_proj.weight)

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
        joined = self.join(torch.cat([first, second], dim=2)) if self.join else first + second
        return joined, weights


class SGBDecoder(TransformerDecoderBase):
    """The decoder of all three models.

    Args:
        dual: each layer also attends to the encoder's `graph_out`.
        projects: see DualAttention.
    """

    def __init__(
        self,
        cfg: TransformerConfig,
        dictionary: Dictionary,
        embed_tokens: nn.Embedding,
        dual: bool,
        projects: bool,
    ) -> None:
        super().__init__(cfg, dictionary, embed_tokens)
        self.dual = dual
        if dual:
            for layer in self.layers:
                second = layer.build_encoder_attention(layer.embed_dim, cfg)
                layer.encoder_attn = DualAttention(layer.encoder_attn, second, projects)

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: Mapping[str, list[Tensor]], **options: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """As fairseq's, with the attention [B, T, S] folded back onto the source tokens."""
        source = self._unrepeated(encoder_out, options.get("incremental_state"))
        states, padding = source["encoder_out"], source["encoder_padding_mask"]
        memory: dict[str, Any] = {"encoder_out": states, "encoder_padding_mask": padding}
        if self.dual:
            # The layers hand these two to their cross-attention without looking at them.
            memory = {
                "encoder_out": [(*states, *source["graph_out"])],
                "encoder_padding_mask": [(*padding, *source["graph_padding_mask"])],
            }
        features, extra = super().extract_features(prev_output_tokens, memory, **options)
        weights = extra["attn"][0]
        anchors = encoder_out["anchors"][0].unsqueeze(1).expand_as(weights)
        folded = weights.new_zeros(*weights.shape[:2], source["src_tokens"][0].size(1))
        return features, extra | {"attn": [folded.scatter_add(2, anchors, weights)]}

    def _unrepeated(
        self, encoder_out: Mapping[str, list[Tensor]], state: IncrementalState | None
    ) -> Mapping[str, list[Tensor]]:
        """In a search, one row for each beam: fairseq's attention shares it among the beam's rows.

        fairseq's own switch for this, `set_beam_size`, would stay on when training goes on after
        --eval-bleu. So the beams are part of the search's state.
        """
        if state is None:
            return encoder_out
        if not isinstance(encoder_out, Reordered):
            (tokens,) = encoder_out["src_tokens"]
            encoder_out = Reordered(encoder_out, torch.arange(len(tokens), device=tokens.device))
        if self.get_incremental_state(state, "beams"):
            return encoder_out.original  # Not read, as the layers have cached their keys.
        sentences, width = _runs(encoder_out.order)
        self.set_incremental_state(state, "beams", (len(sentences), width))
        return Reordered(encoder_out.original, sentences)

    def reorder_incremental_state_scripting(
        self, incremental_state: IncrementalState, new_order: Tensor
    ) -> None:
        """The source's keys and values move only when the beams change, as when one finishes."""
        if not (beams := self.get_incremental_state(incremental_state, "beams")):
            return
        count, width = beams
        kept, width = _runs(new_order // width)
        self.set_incremental_state(incremental_state, "beams", (len(kept), width))
        have_changed = kept.tolist() != [*range(count)]
        for attention in (m for m in self.modules() if isinstance(m, MultiheadAttention)):
            if attention.self_attention:
                attention.reorder_incremental_state(incremental_state, new_order)
            elif have_changed:
                cached = attention.get_incremental_state(incremental_state, "attn_state")
                cached |= {name: x.index_select(0, kept) for name, x in cached.items()}


def _runs(rows: Tensor) -> tuple[Tensor, int]:
    """`rows` as values that are each repeated equally often: [4, 4, 7, 7] is ([4, 7], 2)."""
    values, counts = rows.unique_consecutive(return_counts=True)
    widths = set(counts.tolist())
    return (values, widths.pop()) if len(widths) == 1 else (rows, 1)
