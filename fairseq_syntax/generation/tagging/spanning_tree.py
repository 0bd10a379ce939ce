"""The best heads that make a tree with one root."""

import numpy as np
import torch
from torch import Tensor
from ufal.chu_liu_edmonds import chu_liu_edmonds

from fairseq_syntax.modules.tagging.tagger import ArcLogits


def best_arcs(logits: ArcLogits, lengths: Tensor) -> list[list[list[int]]]:
    """Each sentence's rows of ids, as `WordArcs.decode` takes them. `lengths` [B] are above 0."""
    parts = logits.parts[:, 1:].argmax(dim=1) + 1  # No word has the tag CONTINUES.
    labels = torch.stack([logits.relations.argmax(dim=1), parts], dim=1).cpu()
    sizes, scores = lengths.tolist(), logits.heads.detach().cpu().double().nan_to_num(0, 1e9, -1e9)
    return [
        [[head, *row] for head, row in zip(best_heads(own[:, : size + 1].numpy()), rows.tolist())]
        for size, own, rows in zip(sizes, scores.split(sizes), labels.split(sizes))
    ]


def best_heads(scores: np.ndarray) -> list[int]:
    """From each word's `scores` [W, 1 + W] for the root and the words. Arcs may cross."""
    square = np.vstack([np.full(scores.shape[1], np.nan), scores])
    square[:, 0] -= len(scores) * np.ptp(scores) + 1  # No second root can be worth this.
    np.fill_diagonal(square, np.nan)
    return chu_liu_edmonds(square)[0][1:]
