"""A tree decoder's largest products, prepared for a search, in which its weights do not change.

What each label adds to a first layer's gates is looked up in a table. The other weights are copied
into the layout that is quickest to multiply by a few rows: [in, out], with a block for each gate.
"""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fairseq_syntax.modules.recurrence import Recurrence, lstm_cell
from fairseq_syntax.modules.tree_decoder import TreeDecoder

_LARGEST = 2**24  # The numbers in a table of words.


class FixedSteps:
    """The steps of one decoder's recurrences, from states [N, state_dim] and labels [N]."""

    def __init__(self, decoder: TreeDecoder) -> None:
        self.sources = [source.clone() for source in _sources(decoder)]
        words, phrases = (
            embed(torch.arange(embed.num_embeddings, device=embed.weight.device))
            for embed in (decoder.embed_words, decoder.embed_phrases)
        )
        self._phrases = len(phrases)
        self._ancestral = _FixedLSTM(decoder.ancestral, phrases, phrases + decoder.promise)
        self._fraternal = _FixedLSTM(decoder.fraternal, phrases, words)
        if isinstance(decoder.word_context, Recurrence):
            self._context: _FixedLSTM = _FixedLSTM(decoder.word_context, words)
        output = decoder.head.words
        self._output = torch.cat([output.weight.t(), output.sibling_bias[None], output.bias[None]])

    def below(self, ancestral: Tensor, phrase: Tensor, has_sibling: Tensor) -> Tensor:
        return self._ancestral.step(phrase.add(has_sibling, alpha=self._phrases), ancestral)

    def next_sibling(self, fraternal: Tensor, label: Tensor, is_leaf: Tensor) -> Tensor:
        return self._fraternal.step(label.add(is_leaf, alpha=self._phrases), fraternal)

    def after_word(self, context: Tensor, word: Tensor) -> Tensor:
        return self._context.step(word, context)

    def word_logits(self, features: Tensor, has_sibling: Tensor) -> Tensor:
        """[N, words], from features [N, E]. Both biases are rows of the weight."""
        bit = has_sibling.to(features).unsqueeze(1)
        return torch.cat([features, bit, torch.ones_like(bit)], dim=1) @ self._output


class _FixedLSTM:
    """A Recurrence whose input is always one of the rows of `inputs`. Gates are [4, N, H]."""

    def __init__(self, recurrence: Recurrence, *inputs: Tensor) -> None:
        self._layers = [
            (_by_gate(of_input), _by_gate(of_hidden), (bias + other_bias).view(4, 1, -1))
            for of_input, of_hidden, bias, other_bias in recurrence.weights()
        ]
        of_input, _, bias = self._layers[0]
        with torch.autocast(bias.device.type, enabled=False):  # The table outlives any autocast.
            self._table = bias.baddbmm(torch.cat(inputs).expand(4, -1, -1), of_input)

    def step(self, rows: Tensor, state: Tensor) -> Tensor:
        gates, before = self._table.index_select(1, rows), [*state.chunk(2 * len(self._layers), 1)]
        after: list[Tensor] = []
        for of_input, of_hidden, bias in self._layers:
            if after:
                gates = bias.baddbmm(after[0].expand(4, -1, -1), of_input)
            cell, hidden = before.pop(), before.pop()
            after[:0] = lstm_cell(gates.baddbmm(hidden.expand(4, -1, -1), of_hidden).unbind(), cell)
        return torch.cat(after, dim=1)


def _by_gate(weight: Tensor) -> Tensor:
    """[4H, in] to [4, in, H]."""
    return weight.unflatten(0, (4, -1)).mT.contiguous()


_kept: WeakKeyDictionary[TreeDecoder, FixedSteps] = WeakKeyDictionary()


def fixed_steps(decoder: TreeDecoder) -> FixedSteps | None:
    """The steps for the decoder's weights as they are now.

    There are none where inputs are more than labels, for a large vocabulary, or in training.
    """
    size = decoder.embed_words.num_embeddings * 4 * decoder.fraternal.hidden_dim
    if decoder.is_residual or size > _LARGEST or decoder.training or torch.is_grad_enabled():
        return None
    steps = _kept.get(decoder)
    # Optimisers write through `.data`, which leaves no mark, so only the values show a change.
    if not (steps and all(map(_are_equal, steps.sources, _sources(decoder)))):
        steps = _kept[decoder] = FixedSteps(decoder)
    return steps


def _sources(decoder: TreeDecoder) -> list[Tensor]:
    recurrences = (part for part in decoder.children() if isinstance(part, Recurrence))
    weights = [w for part in (*recurrences, decoder.head.words) for w in part.parameters()]
    embeddings = decoder.embed_words.weight, decoder.embed_phrases.weight, decoder.promise
    return [*dict.fromkeys([*embeddings, *weights])]  # A tied weight counts once.


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return (one.dtype, one.device) == (other.dtype, other.device) and one.equal(other)
