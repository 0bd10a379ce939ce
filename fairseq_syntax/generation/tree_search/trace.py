"""The nodes that a search has decided, and what the models say about them.

A search keeps only the labels. One pass of teacher forcing over the few trees that it returns gives
their tags and attention.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from fairseq import utils
from torch import Tensor

from fairseq_syntax.data.annotations.tree_batch import PHRASE, TreeBatch, collate_trees
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder, NodeFeatures
from fairseq_syntax.modules.tree.head import bits
from fairseq_syntax.modules.tree.word_context import EncoderOut


class Decided(NamedTuple):
    """The columns of a *sketch* [nodes, 5], which is a tree in written order as it was found."""

    depth: Tensor
    is_leaf: Tensor
    label: Tensor
    tag: Tensor  # the one that was asked for, or ANY
    is_free: Tensor  # the models may say whether it continues a word


class Nodes(NamedTuple):
    """N decided nodes."""

    depth: Tensor
    is_leaf: Tensor
    label: Tensor
    log_prob: Tensor  # of the two bits and the label
    tag: Tensor  # for a leaf, its best tag if it begins a word
    continues: Tensor  # for a leaf, whether it more probably continues a word
    attention: Tensor  # [N, S]

    def split(self, sizes: list[int]) -> list["Nodes"]:
        """Trees of these sizes, on the CPU."""
        return [*map(Nodes._make, zip(*(column.cpu().split(sizes) for column in self)))]


def describe(
    decoders: Sequence[DoublyRecurrentDecoder],
    encoded: Sequence[EncoderOut],
    sketches: Sequence[Tensor],
    eos: int,
    is_scored: bool,
) -> list[Nodes]:
    """The Nodes of each sketch, whose source is the same row of each decoder's `encoded`.

    Args:
        is_scored: if not, every `log_prob` is 0. A tree's is the mean over the decoders.
    """
    device, sizes = encoded[0]["encoder_out"][0].device, [*map(len, sketches)]
    given = Decided(*torch.cat([*sketches]).unbind(1))
    rows = torch.stack([given.depth, given.label, (1 - given.is_leaf) * PHRASE], dim=1)
    trees = collate_trees([tree.flatten() for tree in rows.split(sizes)], eos, pad=eos)
    trees = decoders[0].known(utils.apply_to_sample(lambda x: x.to(device), trees))
    given = Decided(*(column.to(device) for column in given))
    members = [decoder(trees, own) for decoder, own in zip(decoders, encoded)]
    is_leaf, log_prob = trees["is_leaf"], torch.zeros(len(rows), device=device)
    if is_scored:
        own = torch.stack([_log_probs(*pair, trees) for pair in zip(decoders, members)])
        so_far = (mean_of_probs(tree.cumsum(dim=1)) for tree in own.split(sizes, dim=1))
        log_prob = torch.cat([total.diff(prepend=total.new_zeros(1)) for total in so_far])
    tag, continues = tag_leaves(decoders, [m.features for m in members], trees["label"] * is_leaf)
    tag = torch.where(given.tag > CONTINUES, given.tag, tag)
    continues = torch.where(given.is_free > 0, continues, given.tag == CONTINUES)
    attention = torch.stack([member.attention for member in members]).mean(dim=0)
    nodes = Nodes(given.depth, is_leaf, given.label, log_prob, tag, continues, attention)
    return nodes.split(sizes)


def tag_leaves(
    decoders: Sequence[DoublyRecurrentDecoder], features: Sequence[Tensor], word: Tensor
) -> tuple[Tensor, Tensor]:
    """The `tag` and `continues` of N leaves. Tags are no part of a score, so they come last."""
    logits = [d.head.tag(own, d.embed_words(word)) for d, own in zip(decoders, features)]
    tags = mean_of_probs(torch.stack(logits).log_softmax(dim=2, dtype=torch.float))
    continues = tags[:, CONTINUES].exp() > 0.5
    tags[:, CONTINUES] = -torch.inf
    return tags.argmax(dim=1), continues


def mean_of_probs(log_probs: Tensor) -> Tensor:
    """An ensemble's log-probabilities [...], from its members' [members, ...]."""
    return log_probs.logsumexp(dim=0) - math.log(len(log_probs))


def _log_probs(decoder: DoublyRecurrentDecoder, nodes: NodeFeatures, trees: TreeBatch) -> Tensor:
    def normaliser(block: slice) -> Tensor:
        terms = (rows[block] @ table.t() for rows, table in logits.words)
        return reduce(torch.add, terms).float().logsumexp(dim=1)

    logits, label = decoder.logits(trees, nodes), trees["label"]
    leaf, sibling = bits(logits.topology)
    log_probs = torch.where(trees["is_leaf"], leaf[:, 1], leaf[:, 0])
    log_probs += torch.where(trees["has_sibling"], sibling[:, 1], sibling[:, 0])
    phrases, leaves = trees["phrases"], trees["leaves"]
    of_phrases = logits.phrases.log_softmax(dim=1, dtype=torch.float)
    log_probs[phrases] += of_phrases.gather(1, label[phrases, None])[:, 0]
    normalisers = torch.cat([*map(normaliser, logits.words[0].blocks())])
    log_probs[leaves] += sum(term.of(label[leaves]) for term in logits.words) - normalisers
    return log_probs
