"""The attention of finished translations, from the search and by teacher forcing."""

import copy
from typing import Any

import numpy as np
import torch
from fairseq.models import BaseFairseqModel
from fairseq.models.transformer import TransformerDecoderBase
from torch import Tensor

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.generation.forced_batch import with_targets
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.modules.tree.attentive_decoder import AttentiveTreeDecoder
from fairseq_syntax.tasks.base import Sample, SyntaxTask


def add_attention(
    lists: list[list[Hypothesis]], sample: Sample, task: SyntaxTask, model: BaseFairseqModel | None
) -> None:
    """Give each hypothesis the search's attention as `upper`, and the `model`'s as `lower`.

    Both are [T, S], without padding and without the ends of the sentences.
    """
    sizes = sample["net_input"]["src_lengths"].tolist()
    is_given = any(steering.is_complete for steering in sample.get("steering", ()))
    is_turned = is_given and Needs.TARGET_CONSTITUENTS not in task.needs  # By fairseq's scorer.
    for rank in range(max(map(len, lists))):
        row = [found[min(rank, len(found) - 1)] for found in lists]
        forced = with_targets(sample, [found["tokens"] for found in row], task.target_dictionary)
        lower = _lower_attention(model, forced["net_input"]) if model else None
        for place, (found, size) in enumerate(zip(row, sizes)):
            steps, upper = len(found["tokens"]) - 1, found.get("attention")
            found["upper"] = found["lower"] = np.zeros((steps, size - 1))
            if upper is not None and upper.numel():
                found["upper"] = _unpadded(upper if is_turned else upper.T, steps, size)
            if lower is not None:
                found["lower"] = _unpadded(lower[place], steps, size)


def _unpadded(attention: Tensor, steps: int, size: int) -> np.ndarray:
    """The source has `size` tokens. fairseq's LSTM moves their padding, which gets no attention."""
    start = attention.size(1) - size
    start = 0 if attention[:steps, :start].any() else start
    return attention[:steps, start : start + size - 1].float().cpu().numpy()


@torch.no_grad()
def _lower_attention(model: BaseFairseqModel, net_input: Sample) -> Tensor | None:
    """[B, T, S], from a layer below the one that a search reports, if the decoder has one.

    A Transformer's lower layers look at the source of the token that they read, not of the one
    that they write (Chen et al. 2020), so their attention is taken a step later.
    """
    decoder, previous = getattr(model, "decoder", None), net_input["prev_output_tokens"]
    if isinstance(decoder, AttentiveTreeDecoder):
        context: Any = decoder.word_context
        lower = _first(1, "blocks", context)
        return lower.over_words(decoder.embed_words(previous), model.encode(net_input)).attention
    if isinstance(decoder, TransformerDecoderBase) and len(decoder.layers) > 1:
        layer, encoded = (
            (len(decoder.layers) - 1) // 3,
            model.encoder.forward_torchscript(net_input),
        )
        lower = _first(layer + 1, "layers", decoder)
        _, extra = lower.extract_features(previous, encoder_out=encoded, alignment_layer=layer)
        return extra["attn"][0][:, 1:]
    return None


def _first(count: int, name: str, module: Any) -> Any:
    """A view of the module that runs only so many of its layers."""
    view = copy.copy(module)
    view._modules = module._modules | {name: getattr(module, name)[:count]}
    return view
