"""The output layers of the tree decoder: topology, labels and tags."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.modules.linear import linear


class TreeLogits(NamedTuple):
    """The logits of every decision about a batch's N gold nodes."""

    topology: Tensor  # [N, 2]: is it a leaf, and has it a sibling?
    phrases: Tensor  # [the phrases, phrase labels]
    words: Tensor  # [the leaves, words]
    tags: Tensor  # [the leaves, tags]
    attention: Tensor  # [N, S], the weights themselves


class LabelLayer(nn.Linear):
    """U_o h + sibling · b_f, over the words or over the phrase labels."""

    def __init__(self, feature_dim: int, labels: int) -> None:
        super().__init__(feature_dim, labels)
        self.sibling_bias = nn.Parameter(torch.zeros(labels))

    def logits(self, features: Tensor, has_sibling: Tensor) -> Tensor:
        """[N, E] and [N] to [N, labels]."""
        logits = linear(features, self.weight, self.bias).contiguous()
        return logits.addr_(has_sibling.to(logits), self.sibling_bias.to(logits))

    def either_way(self, features: Tensor) -> Tensor:
        """[N, E] to [N, 2, labels], without and with a sibling."""
        logits = self(features)
        return torch.stack([logits, logits + self.sibling_bias], dim=1)


class TreeHead(nn.Module):
    """Turns a node's features [N, E] into the logits of each decision about it.

    Args:
        tied_words: the word embedding's weight, to share it with the output layer.
    """

    def __init__(
        self, dim: int, words: int, phrases: int, tags: int, tied_words: Tensor | None
    ) -> None:
        super().__init__()
        self.topology = nn.Linear(dim, 2)  # Is it a leaf? Has it a sibling to its right?
        self.words = LabelLayer(dim, words)
        self.phrases = LabelLayer(dim, phrases)
        self.tags = nn.Linear(2 * dim, tags)
        if tied_words is not None:
            self.words.weight = tied_words

    def labels(self, features: Tensor, has_sibling: Tensor, of_leaves: bool) -> Tensor:
        """The logits of words if all the nodes are leaves, or of phrase labels if none is."""
        return (self.words if of_leaves else self.phrases).logits(features, has_sibling)

    def tag(self, features: Tensor, word: Tensor) -> Tensor:
        """The tag logits of leaves, given the embeddings [N, E] of their words."""
        return self.tags(torch.cat([features, word], dim=1))

    def tag_of_each_word(self, features: Tensor, words: Tensor, tag: Tensor) -> Tensor:
        """[N, V]: the probability of each leaf's `tag` [N], were it each of the `words` [V, E].

        A logit is a leaf's term plus a word's, so all the denominators are one product.
        """
        of_leaf, of_word = self.tags.weight.chunk(2, dim=1)
        leaves = F.linear(features, of_leaf, self.tags.bias).float().softmax(dim=1)
        words = (of_word @ words.t()).float().softmax(dim=0)
        return leaves.gather(1, tag.unsqueeze(1)) * words[tag] / (leaves @ words).clamp(min=1e-30)
