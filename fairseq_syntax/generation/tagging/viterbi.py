"""The best tags that make a tree, for a whole batch, in time that is linear in its words."""

import numpy as np
import torch
from torch import Tensor

from fairseq_syntax.modules.tagging.tagger import TagLogits

# The stack grows only with phrases that are nested in the middle of others. It is at most 8 deep in
# the Penn Treebank (Kitaev and Klein 2020).
MAX_STACK = 32


def best_rows(logits: TagLogits, lengths: Tensor) -> list[list[list[int]]]:
    """Each sentence's rows of ids, as `WordTags.decode` takes them. `lengths` [B] are above 0."""
    by_side, lowest = logits.lowest.detach().float().max(dim=3)
    counts = lengths.cpu().numpy()
    is_word = np.arange(counts.max()) < counts[:, None]
    scores = np.zeros((*is_word.shape, 2, 2))
    scores[is_word] = by_side.cpu().numpy()
    sides = best_sides(scores.reshape(len(counts), -1, 2), 2 * counts - 1)
    is_right = torch.as_tensor(sides.reshape(*is_word.shape, 2, 1)[is_word]).to(lowest)
    tags = torch.cat([is_right, lowest.gather(2, is_right), logits.higher.argmax(dim=3)], dim=2)
    parts = logits.parts[:, 1:].argmax(dim=1, keepdim=True) + 1  # No word has the tag CONTINUES.
    rows = torch.cat([tags.flatten(1), parts], dim=1).cpu()
    return [sentence.tolist() for sentence in rows.split(counts.tolist())]


def best_sides(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[B, T], True for a right child, from the `scores` [B, T, 2] of left and right.

    Words and gaps take turns, and each sentence has an odd length. A word that is a left child
    deepens the stack, a gap that is a right child does the opposite, and the depth ends at 1.
    """
    scores = np.nan_to_num(scores, posinf=1e30, neginf=-1e30)
    batch, steps = np.arange(len(scores)), int(lengths.max())
    # The best score for each depth. The first and the last are walls, which no path may touch.
    best = np.full((len(scores), min(steps // 2 + 1, MAX_STACK) + 2), -np.inf)
    best[:, 1] = 0
    went_right = np.zeros((steps, *best.shape), dtype=bool)
    for step in range(1, steps):
        left, right = (best[:, 1:-1], best[:, 2:]) if step % 2 else (best[:, :-2], best[:, 1:-1])
        left, right = left + scores[:, step, :1], right + scores[:, step, 1:]
        went_right[step, :, 1:-1] = right > left
        best[:, 1:-1] = np.maximum(left, right)

    sides, depth = np.zeros(scores.shape[:2], dtype=bool), np.ones(len(scores), dtype=int)
    for step in range(steps - 1, 0, -1):
        is_within = step < lengths
        sides[:, step] = is_right = went_right[step, batch, depth] & is_within
        depth += is_right if step % 2 else -(~is_right & is_within).astype(int)
    return sides
