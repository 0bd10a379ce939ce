"""A tree decoder, one node at a time, as a search runs it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree.head import bits
from fairseq_syntax.modules.tree.word_context import Context, EncoderOut
from fairseq_syntax.modules.tree.word_logits import Factored


class TreeSteps:
    """A decoder at work on R hypotheses, which are `beam` sequences of words for each sentence.

    A slot's *state* is a row: its ancestral state, its fraternal one, and what a LateSibling needs
    to say whether the slot is filled at all. The methods for N slots are told the `hypothesis` [N]
    that each belongs to.

    Attributes:
        sentence: [R], each hypothesis's place in the batch.
        roots: [R, ·], the states of ROOT's first children.
        length: the words that each hypothesis has.
    """

    def __init__(self, decoder: DoublyRecurrentDecoder, encoder_out: EncoderOut, beam: int) -> None:
        self.decoder, self._beam, self.length = decoder, beam, -1
        below_root, reader = decoder.below_root(encoder_out), decoder.word_context
        self.sentence = torch.arange(len(below_root) * beam, device=below_root.device) // beam
        pending = decoder.from_ancestral.out_features if decoder.late_sibling else 0
        self._widths = [below_root.size(1), below_root.size(1), pending]
        self.roots = F.pad(below_root, (0, sum(self._widths[1:])))[self.sentence]
        self._memory = decoder.remember(encoder_out)
        self._source = reader.prepare(encoder_out) if reader else []
        self._state: list[Tensor] = []
        self._left: Context | None = None
        self._leaf_table = decoder.head.leaf_table()
        self._head_table = decoder.head.next_word_table()
        self.has_next_word_head = self._head_table is not None

    def read(self, words: Tensor) -> None:
        """Give each hypothesis one more word [R]. The first is an end-of-sentence."""
        self.length += 1
        if reader := self.decoder.word_context:
            embedded = self.decoder.embed_words(words.view(-1, self._beam))
            left, self._state = reader.read(embedded, self._state, self._source, self.length)
            self._left = left.flatten()
            self._from_words = self.decoder.from_words(self._left.output)

    def reorder(self, order: Tensor) -> None:
        """Go on with these hypotheses [R], which may leave out whole sentences."""
        if order.size(0) < self.sentence.size(0):
            kept = order[:: self._beam] // self._beam
            self._source = [part.index_select(0, kept) for part in self._source]
        self.sentence = self.sentence[order]
        self._state = [part.index_select(0, order) for part in self._state]
        self._left = self._left and self._left.select(order)

    def features(self, states: Tensor, hypothesis: Tensor) -> tuple[Tensor, Tensor]:
        """The features [N, F] and the attention [N, S] of slots."""
        total = self._from_tree(states)
        if left := self._left and self._left.select(hypothesis):
            total += self._from_words.index_select(0, hypothesis)
        sentence, before = self.sentence[hypothesis], torch.full_like(hypothesis, self.length)
        return self.decoder.read_out(total, left, sentence, before, self._memory)

    def shapes(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities [N, has a sibling, ·] of a leaf [1] and of each phrase [labels]."""
        head = self.decoder.head
        leaf, sibling = bits(head.topology(features))
        if self.decoder.late_sibling:
            sibling = sibling.new_tensor([[-torch.inf, 0]])
        phrases, leaves = (sibling.unsqueeze(2) + leaf.unsqueeze(1)).chunk(2, dim=2)
        labels = head.phrases.either_way(features).log_softmax(dim=2, dtype=torch.float)
        return leaves, phrases + labels

    def is_filled(self, states: Tensor, hypothesis: Tensor) -> Tensor:
        """[N, 2]: a LateSibling's log-probabilities that slots stay empty, and that they do not."""
        assert self.decoder.late_sibling
        pending = states[:, -self._widths[2] :]
        after = self.decoder.late_sibling(pending, self._from_words.index_select(0, hypothesis))
        return bits(self.decoder.head.topology(after))[1]

    def first_children(
        self, states: Tensor, hypothesis: Tensor, labels: Tensor, has_sibling: Tensor
    ) -> Tensor:
        """The states below N slots, which phrases with the embeddings [N, E] fill."""
        decoder, (above, beside, pending) = self.decoder, states.split(self._widths, dim=1)
        labels = self._in_context(labels, hypothesis)
        below = decoder.ancestral.step(decoder.with_promise(labels, has_sibling), above)
        inherited = beside if decoder.syntactic_connection else torch.zeros_like(beside)
        return torch.cat([below, inherited, pending], dim=1)

    def next_siblings(self, states: Tensor, hypothesis: Tensor, labels: Tensor) -> Tensor:
        """The states to the right of N slots, which nodes with the embeddings [N, E] fill."""
        above, beside, pending = states.split(self._widths, dim=1)
        if late := self.decoder.late_sibling:
            pending = late.pending(self._from_tree(states), labels)
        beside = self.decoder.fraternal.step(self._in_context(labels, hypothesis), beside)
        return torch.cat([above, beside, pending], dim=1)

    def next_word(self) -> Factored | None:
        """The next-word head's logits for the R hypotheses, if there is such a head."""
        table = self._head_table
        return Factored(self._left.output, table) if self._left and table is not None else None

    def leaf_words(self, features: Tensor, has_sibling: Tensor) -> Factored:
        """What N leaves add to those logits."""
        return Factored(self.decoder.head.leaf_rows(features, has_sibling), self._leaf_table)

    def _from_tree(self, states: Tensor) -> Tensor:
        decoder, (above, beside, _) = self.decoder, states.split(self._widths, dim=1)
        total = decoder.from_ancestral(decoder.ancestral.output(above))
        return total.add_(decoder.from_fraternal(decoder.fraternal.output(beside)))

    def _in_context(self, labels: Tensor, hypothesis: Tensor) -> Tensor:
        left = self._left if self.decoder.is_residual else None
        return self.decoder.in_context(labels, left and left.select(hypothesis))
