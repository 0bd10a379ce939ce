"""The best partial trees of each hypothesis, which together say what word comes next.

This is word-synchronous search (Stern, Fried and Klein 2017), with a sum over the trees in place of
the maximum. The weight of what a limit or a template forbids is lost, and so stays as a cost.
"""

import math
from typing import NamedTuple

import torch
from fairseq.data import Dictionary
from torch import Tensor
from torch.nn import functional as F

from fairseq_syntax.generation.steering.constraints import Constraints, Place
from fairseq_syntax.generation.steering.plan import FREE, Move
from fairseq_syntax.generation.steering.steering import ANY
from fairseq_syntax.generation.steering.word_rules import Leaves, WordRules
from fairseq_syntax.generation.tree_search.pool import Pool
from fairseq_syntax.generation.tree_search.slots import NO_SLOT, Slot, Slots
from fairseq_syntax.generation.tree_search.trace import Decided
from fairseq_syntax.generation.tree_search.word_mixture import WordMixture
from fairseq_syntax.modules.tree.steps import TreeSteps
from fairseq_syntax.modules.tree.store import Table, places_of

_START = -1
# Both were chosen for `seq2drnn_sync`, on the validation sets of news and of captions.
_BONUS_PER_LEAF, _MARGIN = 3.0, 13


class Partial(NamedTuple):
    """A partial tree, which is an earlier one and one more node."""

    previous: Tensor
    depth: Tensor  # the node's, as are the next two
    move: Tensor
    label: Tensor
    slot: Tensor  # the one to fill next
    committed: Tensor  # the fewest leaves that the tree can end with
    loose: Tensor  # how many of its slots could take more leaves than they owe


class PartialTrees:
    """Up to `size` (M) trees for each of the R hypotheses of `steps`.

    For each word, call `predict`, then `reorder` if the hypotheses change, and then `advance`.

    Args:
        source_lengths: [B], for a decoder without a next-word head. Pruning takes mostly the trees
            that promise many leaves, which would end a long sentence early. So their weight goes
            mostly to the largest trees that stay, up to `_MARGIN` leaves short of this length.

    Attributes:
        complete: the trees that end with the latest word.
    """

    def __init__(
        self,
        steps: TreeSteps,
        limits: Constraints,
        rules: WordRules,
        size: int,
        words: Dictionary,
        source_lengths: Tensor | None,
    ) -> None:
        self._vocabulary, self._source_lengths = words, source_lengths
        self.steps, self.limits, self._rules, self._size = steps, limits, rules, size
        self._plan = plan = limits.plan
        sentence, phrases = steps.sentence, steps.decoder.head.phrases.out_features
        # A choice is a column of [steps, has a sibling, phrase labels and then "a leaf"].
        choice = torch.arange(plan.width // 2 * (phrases + 1), device=sentence.device)
        self._label, self._phrases = choice % (phrases + 1), choice[:phrases]
        self._is_phrase = self._label < phrases
        self._move = 2 * (choice // (phrases + 1)) + ~self._is_phrase

        self._slots, zero = Slots(steps.roots), torch.zeros_like(sentence)
        roots = self._slots.add(Slot(zero + 1, plan.roots[sentence], zero), steps.roots)
        owed = plan.fewest[sentence], plan.loose[sentence]
        self._trees = Table(Partial(zero + _START, zero, zero, zero, roots, *owed))
        tree = torch.arange(len(sentence), device=zero.device).unsqueeze(1).repeat(1, size)
        score = F.pad(zero.float().unsqueeze(1), (0, size - 1), value=-torch.inf)
        # A next-word head knows no template, so under one it cannot speak for the pruned trees.
        keeps_pruned = (plan.roots[sentence, None] == FREE) & steps.has_next_word_head
        keeps_pruned |= source_lengths is not None
        self._pool = Pool(
            tree, torch.zeros_like(tree), score, score[:, :1] - torch.inf, keeps_pruned
        )
        self.complete = self._pool._replace(score=score - torch.inf)

    def predict(self) -> Tensor:
        """Open phrases until the next node of each of the best trees is a leaf.

        Returns:
            The log-probabilities [R, words] of the next word, or of the end.
        """
        pool, size, seen = self._pool, self._size, []
        place = pool.places()
        tree = pool.tree.take(place)
        at = self._trees[tree]
        while True:
            slot, hypothesis = self._slots[at.slot], place // size
            features, _ = self.steps.features(self._slots.states[at.slot], hypothesis)
            seen.append((tree, slot.step.unsqueeze(1), features))
            pool = pool.branch(place, tree, self._options(at, slot, features, hypothesis))
            place = places_of((pool.score > -torch.inf) & self._is_phrase[pool.choice])
            if not len(place):
                break
            at = self._open(pool.tree.take(place), pool.choice.take(place), place // size)
            tree = self._trees.add(at)

        trees, *columns = map(torch.cat, zip(*seen))
        row = torch.searchsorted(trees, pool.tree.ravel())  # An empty place may be past the last.
        step, features = (F.pad(column, (0, 0, 0, 1))[row] for column in columns)
        made = self._plan[self._move_of(pool.choice.ravel(), step[:, 0])]
        sentence = self.steps.sentence.unsqueeze(1).expand(-1, size).ravel()
        if self._source_lengths is not None:
            promised = self._trees[pool.tree.ravel()].committed + made.leaves
            rewarded = promised.minimum(self._source_lengths[sentence] - _MARGIN)
            pool = pool.share_pruned(_BONUS_PER_LEAF * rewarded.view_as(pool.score))
        leaves = Leaves(sentence, made, features)
        self._pool, self._order = pool, torch.arange(len(pool.tree), device=place.device)
        self._words = WordMixture(self.steps, self._rules, leaves, pool)
        log_probs, words = self._words.log_probs, self._vocabulary
        ends = self.complete.score.logsumexp(dim=1).logaddexp(log_probs[:, words.eos()])
        # The trees keep to the limits by themselves, but the head does not.
        sentence, length = self.steps.sentence, self.steps.length
        ends[length < self.limits.fewest[sentence]] = -torch.inf
        log_probs.index_fill_(0, places_of(length >= self.limits.most[sentence]), -torch.inf)
        log_probs[:, words.bos()], log_probs[:, words.eos()] = -torch.inf, ends
        return log_probs

    def drop_spent(self, share: float) -> None:
        """Leave a hypothesis to the next-word head once its trees have only this share or less."""
        pool, complete = self._pool, self.complete
        kept = pool.score.logaddexp(complete.score).logsumexp(dim=1, keepdim=True)
        whole = kept.logaddexp(pool.pruned)
        is_spent = pool.keeps_pruned & (kept <= whole + math.log(share))
        score, pruned = (
            pool.score.masked_fill(is_spent, -torch.inf),
            whole.where(is_spent, pool.pruned),
        )
        self._pool = pool._replace(score=score, pruned=pruned)
        self.complete = complete._replace(score=complete.score.masked_fill(is_spent, -torch.inf))

    def reorder(self, order: Tensor) -> None:
        self.steps.reorder(order)
        self._order = self._order[order]

    def advance(self, words: Tensor) -> None:
        """Write the `words` [R], and weigh each tree by the probability that it gave its word."""
        score, pruned = self._words.scores_with(self._order, words)
        total = score.logsumexp(dim=1, keepdim=True).logaddexp(pruned).nan_to_num(neginf=0)
        pool = self._pool.select(self._order)._replace(score=score - total, pruned=pruned - total)
        place = pool.places()
        hypothesis = place // self._size
        word, tree, choice = words[hypothesis], pool.tree.take(place), pool.choice.take(place)
        after, *_ = self._fill(tree, choice, hypothesis, word, self.steps.decoder.embed_words(word))
        after = after._replace(slot=self._slots.keep(after.slot))
        pool = pool._replace(tree=pool.tree.put(place, self._trees.add(after)))
        self.steps.read(words)
        if self.steps.decoder.late_sibling:
            ends, self._pool = self._close_phrases(pool, place, after)
        else:
            ends = torch.where(after.slot == NO_SLOT, 0, -torch.inf)
            self._pool = pool.times(place, torch.where(after.slot == NO_SLOT, -torch.inf, 0))
        self.complete = pool.times(place, ends)

    def best(self, hypotheses: Tensor, count: int) -> list[list[int]]:
        """Up to `count` complete trees of each of these hypotheses, best first."""
        scores, places = self.complete.score[hypotheses].topk(count)
        trees, sizes = self.complete.tree[hypotheses].gather(1, places), scores.isfinite().sum(1)
        return [own[:size] for own, size in zip(trees.tolist(), sizes.tolist())]

    def sketch(self, trees: list[int]) -> list[Tensor]:
        """Follow complete trees back to their roots. Each gives a row of Decided for each node."""
        if not trees:
            return []
        path = [self._pool.tree.new_tensor(trees)]
        while (previous := self._trees[path[-1]].previous).ge(0).any():
            path.append(previous.where(previous >= 0, path[-1]))
        nodes = self._trees[torch.stack(path[::-1], dim=1).flatten()]
        made = self._plan[nodes.move]
        # A word of a template is whole: no piece of the model's goes on with it.
        is_free = made.is_free * made.is_free.roll(1)
        rows = torch.stack(Decided(nodes.depth, made.is_leaf, nodes.label, made.tag, is_free), 1)
        return [own[own[:, 0] > 0] for own in rows.cpu().view(len(trees), len(path), -1)]

    def _options(self, at: Partial, slot: Slot, features: Tensor, hypothesis: Tensor) -> Tensor:
        """[N, choices]: the log-probability of each way to fill a slot, but for a leaf's word."""
        moves, shape = self._plan.moves(slot.step), (-1, self._plan.width // 4, 2, 2)
        later = self._slots[slot.later].step, slot.later == NO_SLOT
        place = Place(self.steps.sentence[hypothesis], slot.depth, at.committed, at.loose, *later)
        forbidden = self.limits.forbidden(place, moves, self.steps.length).view(shape)
        no_phrase, no_leaf = forbidden.chunk(2, dim=3)
        if self._plan.has_templates:
            wanted = moves.label.view(shape)[..., :1]
            no_phrase = no_phrase | ((wanted != ANY) & (wanted != self._phrases))
        leaves, phrases = (own.unsqueeze(1) for own in self.steps.shapes(features))
        options = torch.where(no_phrase, -torch.inf, phrases), leaves.where(~no_leaf, -torch.inf)
        return torch.cat(options, dim=3).flatten(1)

    def _close_phrases(self, pool: Pool, place: Tensor, at: Partial) -> tuple[Tensor, Pool]:
        """For a LateSibling: leave the first few slots of each stack empty, and go on at the next.

        Returns:
            The log-probabilities [N] that all stay empty, and the best trees that go on.
        """
        plan, length, hypothesis = self._plan, self.steps.length, place // self._size
        stacks = self._slots.stacks(at.slot)
        own, level = stacks.nonzero(as_tuple=True)
        bits = pool.score.new_zeros(*stacks.shape, 2)
        bits[own, level] = self.steps.is_filled(
            self._slots.states[stacks[own, level]], hypothesis[own]
        )
        step = self._slots[stacks.ravel()].step.view(stacks.shape)
        reached = _sum_before(bits[:, :, 0].masked_fill(plan.is_owed[step], -torch.inf))
        committed = at.committed.unsqueeze(1) + ~plan.is_owed[step]
        loose = at.loose.unsqueeze(1) - _sum_before(plan.is_loose[step])
        sentence = self.steps.sentence[hypothesis]
        is_stuck = self.limits.is_stuck(sentence, step, committed, loose, length)
        options = (reached + bits[:, :, 1]).masked_fill(is_stuck | (stacks == NO_SLOT), -torch.inf)

        pool = pool.branch(place, torch.arange(len(place), device=place.device), options)
        place = pool.places()
        own, level = pool.tree.take(place), pool.choice.take(place)
        rest = (column[own, level] for column in (stacks, committed, loose))
        trees = self._trees.add(Partial(*(column[own] for column in at[:4]), *rest))
        ends = reached[:, -1].masked_fill(length < self.limits.fewest[sentence], -torch.inf)
        return ends, pool._replace(tree=pool.tree.put(place, trees), choice=0 * pool.choice)

    def _open(self, tree: Tensor, choice: Tensor, hypothesis: Tensor) -> Partial:
        """Fill the next slots of N trees with phrases, and go on to their first children."""
        phrase = self._label[choice]
        embedded = self.steps.decoder.embed_phrases(phrase)
        after, made, states = self._fill(tree, choice, hypothesis, phrase, embedded)
        below = self.steps.first_children(states, hypothesis, embedded, made.has_sibling)
        child = self._slots.add(Slot(after.depth + 1, made.child, after.slot), below)
        return after._replace(slot=child)

    def _fill(
        self, tree: Tensor, choice: Tensor, hypothesis: Tensor, label: Tensor, embedded: Tensor
    ) -> tuple[Partial, Move, Tensor]:
        """Fill the next slots of N trees, and add the slots to the right of the new nodes.

        Returns:
            The trees after that, the moves, and the states of the slots that were filled.
        """
        at = self._trees[tree]
        slot, states = self._slots[at.slot], self._slots.states[at.slot]
        move = self._move_of(choice, slot.step)
        made = self._plan[move]
        elder = places_of(made.has_sibling)
        beside = self.steps.next_siblings(states[elder], hypothesis[elder], embedded[elder])
        siblings = Slot(slot.depth[elder], made.sibling[elder], slot.later[elder])
        following = slot.later.index_copy(0, elder, self._slots.add(siblings, beside))
        owed = at.committed + made.leaves, at.loose + made.loose
        return Partial(tree, slot.depth, move, label, following, *owed), made, states

    def _move_of(self, choice: Tensor, step: Tensor) -> Tensor:
        return self._move[choice].add(step, alpha=self._plan.width)


def _sum_before(values: Tensor) -> Tensor:
    """For each column of [N, K], the sum of those to its left."""
    return F.pad(values.cumsum(dim=1), (1, -1))
