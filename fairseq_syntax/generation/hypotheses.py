"""Partial trees, as tensors over all the hypotheses of all the sentences of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.plan import FREE, make_plan
from fairseq_syntax.generation.rows import concat, put, rank_in_group, take, where
from fairseq_syntax.generation.states import Recurrences
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.generation.trace import START, Nodes, Trace
from fairseq_syntax.modules.tree_decoder import NodeFeatures


class Progress(NamedTuple):
    """One row for each hypothesis."""

    sentence: Tensor
    score: Tensor
    leaves: Tensor  # the number made so far
    owed: Tensor  # the number of its slots, each of which owes at least one leaf
    committed: Tensor  # the fewest leaves that it can end with
    free: Tensor  # the number of its FREE slots, and of the holes that it has yet to reach
    prefix: Tensor  # its leaves, as a row of the Prefixes
    latest: Tensor  # its latest node in the trace


class Slots(NamedTuple):
    """One row for each slot: hypothesis after hypothesis, from left to right."""

    depth: Tensor
    ancestral: Tensor  # the key of its state in the Recurrences
    fraternal: Tensor  # likewise
    step: Tensor  # its row in the Plan


class Choices(NamedTuple):
    """What to put in N slots."""

    is_leaf: Tensor
    has_sibling: Tensor
    label: Tensor
    log_prob: Tensor


class Finished(NamedTuple):
    """One row for each complete tree."""

    sentence: Tensor
    score: Tensor  # before the length penalty
    leaves: Tensor
    prefix: Tensor
    latest: Tensor


@dataclass(frozen=True)
class Hypotheses:
    progress: Progress
    slots: Slots

    def __len__(self) -> int:
        return len(self.progress.score)

    @classmethod
    def concat(cls, parts: Sequence["Hypotheses"]) -> "Hypotheses":
        return cls(concat([p.progress for p in parts]), concat([p.slots for p in parts]))

    def first_slots(self) -> Tensor:
        """The leftmost slot of each hypothesis."""
        return self.progress.owed.cumsum(dim=0) - self.progress.owed

    def take(self, rows: Tensor) -> "Hypotheses":
        progress = take(self.progress, rows)
        owner = torch.repeat_interleave(progress.owed)
        slots = self.first_slots()[rows][owner] + rank_in_group(owner)
        return Hypotheses(progress, take(self.slots, slots))

    def split_finished(self) -> tuple["Hypotheses", Finished]:
        """Those that still owe leaves, and those that do not."""
        p = self.progress
        finished = Finished(p.sentence, p.score, p.leaves, p.prefix, p.latest)
        going_on = Hypotheses(take(p, where(p.owed > 0)), self.slots)
        return going_on, take(finished, where(p.owed == 0))


class Grower:
    """Gives a batch's slots their features, and fills them. Every search is these two steps.

    Both take N slots as `at`, their rows in the Slots, and `owner`, their hypotheses, both sorted.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        net_input: Mapping[str, Any],
        eos: int,
        keep_attention: bool,
        steering: Sequence[Steering] = (),
    ) -> None:
        self.ensemble = ensemble
        self.keep_attention = keep_attention
        self.trace = Trace()
        self.memories, ancestral, self.prefixes = ensemble.start(net_input, eos)
        self.recurrences = Recurrences(ensemble, self.prefixes, ancestral)
        steering = steering or [Steering()] * len(ancestral)
        self.plan, first_steps = make_plan(steering, ancestral.device)
        self.has_templates = any(s.steps for s in steering)
        sentence = torch.arange(len(ancestral), device=ancestral.device)
        zero = torch.zeros_like(sentence)
        committed, free = sentence.new_tensor([(s.fewest_leaves, s.holes) for s in steering]).t()
        prefix = self.prefixes.empty
        self.roots = Hypotheses(
            Progress(sentence, zero.float(), zero, zero + 1, committed, free, prefix, zero + START),
            Slots(zero + 1, *self.recurrences.roots, first_steps),
        )

    def features(self, hypotheses: Hypotheses, at: Tensor, owner: Tensor) -> NodeFeatures:
        slots, progress = hypotheses.slots, hypotheses.progress
        return self.ensemble.features(
            self.recurrences.ancestral.read(slots.ancestral.index_select(0, at)),
            self.recurrences.fraternal.read(slots.fraternal.index_select(0, at)),
            self.prefixes.outputs(progress.prefix[owner]),
            progress.sentence[owner],
            self.memories,
        )

    def fill(
        self, hypotheses: Hypotheses, at: Tensor, owner: Tensor, nodes: NodeFeatures, new: Choices
    ) -> Hypotheses:
        """The hypotheses with these choices made. `nodes` is what `features` gave for the slots."""
        progress, leaves = hypotheses.progress, where(new.is_leaf)
        step = hypotheses.slots.step[at]
        decided = self._describe(hypotheses.slots.depth[at], step, nodes, new, leaves)
        slots = self._replace_slots(hypotheses.slots, at, new, progress.prefix[owner])
        prefix = progress.prefix
        if len(leaves):  # In parallel order, where a hypothesis makes several, nothing reads them.
            readers = owner[leaves]
            after = self.prefixes.extend(prefix[readers], new.label[leaves])
            prefix = prefix.index_copy(0, readers, after)
        promises, is_free = new.has_sibling.long(), step == FREE
        change = promises - new.is_leaf.long()
        progress = Progress(
            progress.sentence,
            progress.score.index_add(0, owner, new.log_prob),
            progress.leaves.index_add(0, owner, new.is_leaf.long()),
            progress.owed.index_add(0, owner, change),
            progress.committed.index_add(0, owner, promises * is_free),
            progress.free.index_add(0, owner, change * is_free),
            prefix,
            self.trace.add(decided, owner, progress.latest),
        )
        return Hypotheses(progress, slots)

    def _describe(
        self, depth: Tensor, step: Tensor, nodes: NodeFeatures, new: Choices, leaves: Tensor
    ) -> Nodes:
        tag, continues = torch.zeros_like(new.label), torch.zeros_like(new.is_leaf)
        if len(leaves):
            tags = self.ensemble.tags(nodes.features.index_select(0, leaves), new.label[leaves])
            continues[leaves] = tags[:, CONTINUES].exp() > 0.5
            tags[:, CONTINUES] = -torch.inf
            tag[leaves] = tags.argmax(dim=1)
        if len(leaves) and self.has_templates:
            planned = self.plan.tag[step]
            continues = torch.where(step == FREE, continues, planned == CONTINUES)
            tag = torch.where(planned > CONTINUES, planned, tag)
        attention = nodes.attention[:, : None if self.keep_attention else 0].clone()
        return Nodes(depth, *new, tag, continues, attention)

    def _replace_slots(self, old: Slots, at: Tensor, new: Choices, prefix: Tensor) -> Slots:
        """Put in each filled slot's place its first child's, then its sibling's."""
        is_phrase = ~new.is_leaf
        copies = torch.ones_like(old.depth).index_copy(0, at, is_phrase.long() + new.has_sibling)
        slots = take(old, torch.repeat_interleave(copies))
        place = (copies.cumsum(dim=0) - copies)[at]
        if len(parents := where(is_phrase)):
            rows = place[parents]
            depth, ancestral, fraternal, step = take(slots, rows)
            keys = self.recurrences.first_child(
                ancestral, fraternal, new.label[parents], new.has_sibling[parents], prefix[parents]
            )
            put(slots, rows, Slots(depth + 1, *keys, self.plan.child[step]))
        if len(elders := where(new.has_sibling)):
            rows = (place + is_phrase)[elders]
            if self.has_templates:
                slots.step[rows] = self.plan.sibling[slots.step[rows]]
            fraternal = self.recurrences.next_sibling(
                slots.fraternal.index_select(0, rows),
                new.label[elders],
                new.is_leaf[elders],
                prefix[elders],
            )
            slots.fraternal.index_copy_(0, rows, fraternal)
        return slots
