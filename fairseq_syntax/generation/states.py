"""The ancestral and fraternal states of a search. Each is computed once, when it is first read.

Most phrases that a beam opens are dropped before their sibling's turn, and many hypotheses reach a
slot by the same labels. So a slot holds no state, only its *key*: a row of four numbers.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.prefixes import Prefixes
from fairseq_syntax.generation.rows import Memo

StateKey = tuple[int, ...]

_GIVEN = -1  # In place of a label: the state is that of the key's first number.


class States:
    """One recurrence. A key is (the earlier state's row, label, bit, row of the Prefixes).

    The bit says of an ancestor whether it has a sibling, and of a sibling whether it is a leaf.

    Args:
        step: from the earlier states [N, ·] and the other three columns to the next states.
    """

    def __init__(self, like: Tensor, step: Callable[..., Tensor]) -> None:
        self._states: Memo[StateKey] = Memo([], like[:0])
        self._step, self._device = step, like.device

    def add(self, states: Tensor) -> Tensor:
        """The keys [N, 4] of given states."""
        given = [(len(self._states) + row, _GIVEN, 0, 0) for row in range(len(states))]
        self._states.add(given, states)
        return torch.tensor(given, device=self._device)

    def after(self, keys: Tensor, label: Tensor, bit: Tensor, prefix: Tensor) -> Tensor:
        """The keys of the states that follow these."""
        return torch.stack([self._find(keys), label, bit, prefix], dim=1)

    def read(self, keys: Tensor) -> Tensor:
        return self._states.take(self._find(keys))

    def _find(self, keys: Tensor) -> Tensor:
        return keys.new_tensor(self._states.find([*zip(*keys.t().tolist())], self._compute))

    def _compute(self, keys: list[StateKey]) -> Tensor:
        earlier, label, bit, prefix = torch.tensor([*zip(*keys)], device=self._device).unbind()
        return self._step(self._states.take(earlier), label, bit.bool(), prefix)


class Recurrences:
    """Both recurrences of an ensemble. `roots` are the two keys [B, 4] of ROOT's first child.

    Args:
        ancestral: [B, ·], that child's state.
    """

    def __init__(self, ensemble: Ensemble, prefixes: Prefixes, ancestral: Tensor) -> None:
        self._ensemble = ensemble
        self._reads_words = any(decoder.is_residual for decoder in ensemble.decoders)
        self._connections = {decoder.syntactic_connection for decoder in ensemble.decoders}
        outputs = prefixes.outputs if self._reads_words else lambda _: None

        def down(states: Tensor, phrase: Tensor, has_sibling: Tensor, prefix: Tensor) -> Tensor:
            return ensemble.below(states, phrase, has_sibling, outputs(prefix))

        def along(states: Tensor, label: Tensor, is_leaf: Tensor, prefix: Tensor) -> Tensor:
            return ensemble.next_sibling(states, label, is_leaf, outputs(prefix))

        self.ancestral, self.fraternal = States(ancestral, down), States(ancestral, along)
        self._no_elder = self.fraternal.add(torch.zeros_like(ancestral[:1]))
        self.roots = self.ancestral.add(ancestral), self._no_elder.expand(len(ancestral), -1)

    def first_child(
        self, ancestral: Tensor, fraternal: Tensor, phrase: Tensor, bit: Tensor, prefix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The keys of the first children of N phrases. `bit` says which have a sibling."""
        if True not in self._connections:
            fraternal = self._no_elder.expand_as(fraternal)
        elif False in self._connections:
            fraternal = self.fraternal.add(self._ensemble.inherit(self.fraternal.read(fraternal)))
        return self.ancestral.after(ancestral, phrase, bit, prefix * self._reads_words), fraternal

    def next_sibling(
        self, fraternal: Tensor, label: Tensor, is_leaf: Tensor, prefix: Tensor
    ) -> Tensor:
        """The fraternal keys of the right siblings of N nodes."""
        return self.fraternal.after(fraternal, label, is_leaf, prefix * self._reads_words)
