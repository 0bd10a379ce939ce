"""Search that never looks back: greedy or sampled, in parallel or from left to right."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.hypotheses import Choices, Finished, Grower, Hypotheses
from fairseq_syntax.generation.plan import FREE
from fairseq_syntax.generation.rows import concat, take, where

# From log-probabilities [N, options], which may hold -inf, to one option [N] of each row.
Pick = Callable[[Tensor], Tensor]


def pick_best(log_probs: Tensor) -> Tensor:
    return log_probs.argmax(dim=1)


@dataclass(frozen=True)
class Sampler:
    """Draws from the `top_k` likeliest options, and from the fewest that reach `top_p`, if > 0."""

    top_k: int
    top_p: float

    def __call__(self, log_probs: Tensor) -> Tensor:
        probs = log_probs.softmax(dim=1)
        if self.top_k <= 0 and self.top_p <= 0:
            return probs.multinomial(1).squeeze(1)
        size = probs.size(1)
        probs, options = probs.topk(min(self.top_k, size) if self.top_k > 0 else size)
        if self.top_p > 0:
            probs = probs * (probs.cumsum(dim=1) - probs < self.top_p)
        return options.gather(1, probs.multinomial(1)).squeeze(1)


def search_greedily(
    grower: Grower, constraints: Constraints, pick: Pick, samples: int, parallel: bool
) -> Finished:
    """Grow `samples` trees for each sentence, filling all their slots at each step or the first."""
    hypotheses = grower.roots.take(grower.roots.progress.sentence.repeat_interleave(samples))
    finished = []
    while len(hypotheses):
        owed = hypotheses.progress.owed
        if parallel:
            owner = torch.repeat_interleave(owed)
            at = torch.arange(len(owner), device=owner.device)
        else:
            owner = torch.arange(len(owed), device=owed.device)
            at = hypotheses.first_slots()
        nodes = grower.features(hypotheses, at, owner)
        choices = _choose(grower.ensemble, constraints, pick, hypotheses, at, owner, nodes.features)
        hypotheses, done = grower.fill(hypotheses, at, owner, nodes, choices).split_finished()
        finished.append(done)
    return concat(finished)


def _choose(
    ensemble: Ensemble,
    constraints: Constraints,
    pick: Pick,
    hypotheses: Hypotheses,
    at: Tensor,
    owner: Tensor,
    features: Tensor,
) -> Choices:
    """Decide the leaf bit, then the sibling bit, then the label, as the paper does."""
    leaf, sibling = ensemble.topology(features)
    is_leaf = pick(leaf).bool() | ~constraints.may_be_phrase(hypotheses.slots.depth[at])
    step, progress = hypotheses.slots.step[at], take(hypotheses.progress, owner)
    within = constraints.within_word(progress)
    is_leaf = is_leaf | within[0] if within else is_leaf
    has_sibling = _keep_length(pick(sibling).bool(), is_leaf, owner, hypotheses, constraints)
    has_sibling = has_sibling | (is_leaf & within[1]) if within else has_sibling
    if plan := constraints.plan:
        is_leaf = torch.where(step == FREE, is_leaf, plan.is_leaf[step])
        has_sibling = torch.where(step == FREE, has_sibling, plan.sibling[step] != FREE)
    log_prob = torch.where(is_leaf, leaf[:, 1], leaf[:, 0])
    log_prob += torch.where(has_sibling, sibling[:, 1], sibling[:, 0])
    label = torch.zeros_like(owner)
    for of_leaves in (False, True):
        if len(rows := where(is_leaf == of_leaves)):
            bits = has_sibling[rows]
            log_probs = ensemble.labels(features.index_select(0, rows), bits, of_leaves)
            given = constraints.given_labels(progress, step, of_leaves)
            given = None if given is None else given[rows]
            log_probs = constraints.restrict(log_probs, bits, given, of_leaves)
            label[rows] = picked = pick(log_probs)
            log_prob.index_add_(0, rows, log_probs.gather(1, picked.unsqueeze(1)).squeeze(1))
    return Choices(is_leaf, has_sibling, label, log_prob)


def _keep_length(
    wish: Tensor, is_leaf: Tensor, owner: Tensor, hypotheses: Hypotheses, constraints: Constraints
) -> Tensor:
    """The sibling bits: wishes are granted from the left, and a short tree may not close."""
    progress = hypotheses.progress
    spare, is_short = constraints.spare_leaves(progress), constraints.is_short(progress)
    if not ((spare < progress.owed) | is_short).any():
        return wish
    wishes_before = wish.cumsum(dim=0) - wish.long()
    wishes_before -= wishes_before[torch.searchsorted(owner, owner)]
    has_sibling = wish & (wishes_before < spare[owner])
    closes = progress.free.index_add(0, owner, has_sibling.long() - is_leaf.long()) == 0
    is_last = torch.ones_like(wish)
    is_last[:-1] = owner[:-1] != owner[1:]
    return has_sibling | (is_last & (closes & is_short)[owner])
