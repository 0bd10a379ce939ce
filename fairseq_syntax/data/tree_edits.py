"""Training trees that are sometimes edited into rare shapes, for --steering-edits."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fairseq_syntax.data.codec import TextCodec
from fairseq_syntax.data.tree_batch import TreeBatch
from fairseq_syntax.data.tree_vocabulary import TreeVocabulary
from fairseq_syntax.syntax.edits import rare_shapes


@dataclass(frozen=True)
class TreeEdits:
    """In each epoch, another `share` of the trees that can be edited is.

    The first node in which an edited tree differs is `given`, and has no loss. So the model learns
    how to go on from that decision, but never to make it unasked.
    """

    trees: TreeVocabulary
    codec: TextCodec
    share: float
    seed: int

    def collate(self, stored: Sequence[Tensor], indices: Sequence[int], epoch: int) -> TreeBatch:
        """The batch of the `stored` trees, which have these indices in their split."""
        rngs = (random.Random(f"{self.seed} {epoch} {index}") for index in indices)
        trees, given = zip(*map(self._edit, stored, rngs))
        batch = self.trees.collate([trees], stored[0], self.trees.words.pad())
        batch["given"] = torch.cat(given)
        return batch

    def _edit(self, stored: Tensor, rng: random.Random) -> tuple[Tensor, Tensor]:
        """A tree's rows, and a mask [nodes] that is True at its given node."""
        old = new = [(depth, label, tag) for depth, label, tag in stored.view(-1, 3).tolist()]
        if rng.random() < self.share:
            tree, words = self.trees.decode(old), self.trees.spaced_words(stored)
            if len(words) == len(tree.words) and (edits := rare_shapes(tree.with_words(words))):
                edited = rng.choice(edits)
                pieces = iter(self.codec.cut(edited.words))
                new = self.trees.encode(edited, lambda _: [piece.id for piece in next(pieces)])
        first = next((place for place, rows in enumerate(zip(old, new)) if rows[0] != rows[1]), -1)
        return stored.new_tensor(new).flatten(), torch.arange(len(new)) == first
