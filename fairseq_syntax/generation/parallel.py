"""The paper's order: each step fills every slot of every tree. A word context rules it out."""

from collections import deque

import torch
from torch import Tensor

from fairseq_syntax.generation.constraints import Constraints
from fairseq_syntax.generation.decoder import Decoder, Steps
from fairseq_syntax.generation.greedy import Pick
from fairseq_syntax.generation.trace import Forest, tag_leaves
from fairseq_syntax.generation.word_rules import Bans
from fairseq_syntax.modules.store import places_of


def search_in_parallel(
    decoder: Decoder,
    steps: Steps,
    sentence: Tensor,
    pick: Pick,
    limits: Constraints,
    max_depth: int,
    bans: Bans,
) -> Forest:
    """Grow a tree for each item of `sentence` [N]. Slots lie tree by tree, from left to right."""
    owner = torch.arange(len(sentence), device=sentence.device)
    states, depth, committed = steps.roots[sentence], *torch.ones_like(owner).repeat(2, 1)
    fewest, most, decided = limits.fewest[sentence], limits.most[sentence], []
    while len(owner):
        features, attention = steps.features(states)
        leaf, sibling = decoder.topology(features)
        is_leaf = (pick(leaf)[:, 0] > 0) | (depth >= max_depth)
        wish = pick(sibling)[:, 0]
        has_sibling = _keep_length(wish, is_leaf, owner, most - committed, committed < fewest)
        committed = committed.index_add(0, owner, has_sibling)
        log_prob = leaf.gather(1, is_leaf.long()[:, None]) + sibling.gather(1, has_sibling[:, None])
        label, kinds = torch.empty_like(owner), (places_of(~is_leaf), places_of(is_leaf))
        for rows, of_leaves in zip(kinds, (False, True)):
            log_probs = decoder.labels(features[rows], has_sibling[rows], of_leaves)
            picked = pick(bans.add_to(log_probs, has_sibling[rows]) if of_leaves else log_probs)
            label[rows] = picked[:, 0]
            log_prob[rows] += log_probs.gather(1, picked)
        decided.append((owner, features, depth, is_leaf, has_sibling, label, log_prob, attention))

        parents, elders = kinds[0], places_of(has_sibling)
        below = steps.first_children(states[parents], label[parents], has_sibling[parents])
        beside = steps.next_siblings(states[elders], label[elders], is_leaf[elders])
        opener, order = torch.cat([parents, elders]).sort(stable=True)
        states, owner = torch.cat([below, beside])[order], owner[opener]
        depth = torch.cat([depth[parents] + 1, depth[elders]])[order]

    owner, *columns = map(torch.cat, zip(*decided))
    trees = _written_order(owner, opens=~columns[2] + columns[3])
    order = owner.new_tensor([node for tree in trees for node in tree])
    features, depth, is_leaf, has_sibling, label, log_prob, attention = (c[order] for c in columns)
    shapes = depth, is_leaf, has_sibling > 0, label, log_prob[:, 0]
    tags = tag_leaves(decoder, features, label * is_leaf)
    return Forest.of(sentence.tolist(), [*map(len, trees)], *shapes, *tags, attention)


def _keep_length(
    wish: Tensor, is_leaf: Tensor, owner: Tensor, spare: Tensor, is_short: Tensor
) -> Tensor:
    """The sibling bits: wishes are granted from the left, and a short tree may not close."""
    wishes_before = wish.cumsum(dim=0) - wish
    wishes_before -= wishes_before[torch.searchsorted(owner, owner)]
    has_sibling = wish * (wishes_before < spare[owner])
    closes = torch.zeros_like(spare).index_add(0, owner, has_sibling + ~is_leaf) == 0
    is_last = torch.ones_like(is_leaf)
    is_last[:-1] = owner[:-1] != owner[1:]
    return has_sibling | (is_last & (closes & is_short)[owner])


def _written_order(owner: Tensor, opens: Tensor) -> list[list[int]]:
    """Each tree's nodes. Each `opens` some slots, which were filled first come, first served."""
    slots: dict[int, deque[list[int]]] = {}
    roots: dict[int, list[int]] = {}
    opened: dict[int, list[int]] = {}
    for node, (tree, count) in enumerate(zip(owner.tolist(), opens.tolist())):
        waiting = slots.setdefault(tree, deque([roots.setdefault(tree, [])]))
        waiting.popleft().append(node)
        waiting.extend([opened.setdefault(node, [])] * count)
    trees: list[list[int]] = []
    for stack in roots.values():
        trees.append([])
        while stack:
            trees[-1].append(stack.pop())
            stack += reversed(opened[trees[-1][-1]])
    return trees
