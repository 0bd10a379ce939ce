"""The paper's order: each step fills every slot of every tree. A word context rules it out."""

import torch
from torch import Tensor

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.word_rules import Pieces
from fairseq_syntax.generation.tree_search.trace import Nodes, tag_leaves
from fairseq_syntax.modules.tree.head import bits
from fairseq_syntax.modules.tree.steps import TreeSteps
from fairseq_syntax.modules.tree.store import places_of


def search_in_parallel(
    steps: TreeSteps, options: SearchOptions, source_lengths: Tensor, pieces: Pieces
) -> list[Nodes]:
    """Each sentence's greedy tree. Slots lie tree by tree, from left to right."""
    decoder, owner, states, decided = steps.decoder, steps.sentence, steps.roots, []
    depth, committed = torch.ones_like(owner), torch.ones_like(owner)
    fewest, most = options.leaf_limits(source_lengths)
    # A slot's path is its tree, and its place among its siblings at each level down to its own.
    paths: list[tuple[int, ...]] = [(tree, 0) for tree in owner.tolist()]
    filled: list[tuple[int, ...]] = []
    while len(owner):
        features, attention = steps.features(states, owner)
        leaf, sibling = bits(decoder.head.topology(features))
        is_leaf = (leaf.argmax(dim=1) > 0) | (depth >= options.max_tree_depth)
        spare, is_short = most.maximum(fewest) - committed, committed < fewest
        has_sibling = _keep_length(sibling.argmax(dim=1), is_leaf, owner, spare, is_short)
        committed = committed.index_add(0, owner, has_sibling)
        log_prob = leaf.gather(1, is_leaf.long()[:, None]) + sibling.gather(1, has_sibling[:, None])
        label, parents, leaves = torch.empty_like(owner), places_of(~is_leaf), places_of(is_leaf)
        words = steps.leaf_words(features[leaves], has_sibling[leaves])
        phrases = decoder.head.phrases.logits(features[parents], has_sibling[parents])
        for rows, logits in ((parents, phrases), (leaves, words.rows @ words.table.t())):
            log_probs = logits.log_softmax(dim=1, dtype=torch.float)
            if rows is leaves:
                pieces.penalise(log_probs, has_sibling[rows], options.unkpen)
            best, label[rows] = log_probs.max(dim=1)
            log_prob[rows, 0] += best
        decided.append((owner, features, depth, is_leaf, label, log_prob, attention))

        labels, elders = decoder.embed(label, is_leaf), places_of(has_sibling)
        below = steps.first_children(
            states[parents], owner[parents], labels[parents], has_sibling[parents]
        )
        beside = steps.next_siblings(states[elders], owner[elders], labels[elders])
        opener, order = torch.cat([parents, elders]).sort(stable=True)
        states, owner = torch.cat([below, beside])[order], owner[opener]
        depth = torch.cat([depth[parents] + 1, depth[elders]])[order]
        filled += paths
        opened = [(*paths[n], 0) for n in parents.tolist()]
        paths = sorted(opened + [(*paths[n][:-1], paths[n][-1] + 1) for n in elders.tolist()])

    owner, *columns = map(torch.cat, zip(*decided))
    order = owner.new_tensor(sorted(range(len(filled)), key=filled.__getitem__))
    features, depth, is_leaf, label, log_prob, attention = (c[order] for c in columns)
    tags = tag_leaves([decoder], [features], label * is_leaf)
    nodes = Nodes(depth, is_leaf, label, log_prob[:, 0], *tags, attention)
    return nodes.split(owner.bincount().tolist())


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
