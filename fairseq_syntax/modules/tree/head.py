"""The output layers of the tree decoder: topology, labels and tags."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.tree.word_logits import Factored


class TreeLogits(NamedTuple):
    """The logits of every decision about a batch's N gold nodes."""

    topology: Tensor  # [N, 2]: is it a leaf, and has it a sibling?
    phrases: Tensor  # [the phrases, phrase labels]
    words: list[Factored]  # summed for the leaves: the next-word head's, if any, then theirs
    ends: Factored | None  # the next-word head's, after each sentence's last leaf
    tags: Tensor  # [the leaves, tags]
    attention: Tensor  # [N, S], the weights themselves


class LabelLayer(nn.Linear):
    """U_o h + sibling · b_f, over the words or over the phrase labels."""

    def __init__(self, feature_dim: int, labels: int) -> None:
        super().__init__(feature_dim, labels)
        self.sibling_bias = nn.Parameter(torch.zeros(labels))

    def logits(self, features: Tensor, has_sibling: Tensor) -> Tensor:
        """[N, F] and [N] to [N, labels]."""
        return self(features) + has_sibling.unsqueeze(1) * self.sibling_bias

    def either_way(self, features: Tensor) -> Tensor:
        """[N, F] to [N, 2, labels], without and with a sibling."""
        logits = self(features)
        return torch.stack([logits, logits + self.sibling_bias], dim=1)


class TreeHead(nn.Module):
    """Turns a node's features [N, F] into the logits of each decision about it.

    A leaf's word logits are its `leaf_rows` times the `leaf_table`, plus those of the next-word
    head if there is one.

    Args:
        dim: the width of the embeddings.
        tied_words: the word embedding's weight, to share it with the output layer.
        node_dim: F, if it is not `dim`.
    """

    def __init__(
        self,
        dim: int,
        words: int,
        phrases: int,
        tags: int,
        tied_words: Tensor | None,
        node_dim: int = 0,
    ) -> None:
        super().__init__()
        node_dim = node_dim or dim
        self.topology = nn.Linear(node_dim, 2)  # Is it a leaf? Has it a sibling to its right?
        self.words = LabelLayer(dim, words)
        self.phrases = LabelLayer(node_dim, phrases)
        self.tags = nn.Linear(node_dim + dim, tags)
        if tied_words is not None:
            self.words.weight = tied_words

    def leaf_rows(self, features: Tensor, has_sibling: Tensor) -> Tensor:
        return F.pad(torch.column_stack([features, has_sibling.to(features)]), (0, 1), value=1)

    def leaf_table(self) -> Tensor:
        return torch.column_stack([self.words.weight, self.words.sibling_bias, self.words.bias])

    def next_word_table(self) -> Tensor | None:
        """That of a next-word head, whose rows are the word context's outputs."""
        return None

    def tag(self, features: Tensor, word: Tensor) -> Tensor:
        """The tag logits of leaves, given the embeddings [N, E] of their words."""
        return self.tags(torch.cat([features, word], dim=1))

    def tag_of_each_word(self, features: Tensor, words: Tensor, tag: Tensor) -> Tensor:
        """[N, V]: the probability of each leaf's `tag` [N], were it each of the `words` [V, E].

        A logit is a leaf's term plus a word's, so all the denominators are one product.
        """
        of_leaf, of_word = self.tags.weight.split([features.size(1), words.size(1)], dim=1)
        leaves = F.linear(features, of_leaf, self.tags.bias).float().softmax(dim=1)
        words = (of_word @ words.t()).float().softmax(dim=0)
        return leaves.gather(1, tag.unsqueeze(1)) * words[tag] / (leaves @ words).clamp(min=1e-30)


def bits(topology: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probabilities [N, 2] of (phrase, leaf), and those of (no sibling, sibling)."""
    both = torch.stack([-topology, topology], dim=2).float()
    leaf, sibling = F.logsigmoid(both).unbind(dim=1)
    return leaf, sibling
