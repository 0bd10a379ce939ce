"""Makes --no-repeat-ngram-size work in fairseq's own search."""

import torch
from fairseq.ngram_repeat_block import NGramRepeatBlock
from torch import Tensor


def ban_repeats(log_probs: Tensor, history: Tensor, size: int) -> Tensor:
    """Ban, in place, the words [N, V] that would repeat a run of `size` in `history` [N, T]."""
    if 0 < size <= history.size(1):
        grams, latest = history.unfold(1, size, 1), history[:, history.size(1) + 1 - size :]
        repeats = (grams[:, :, :-1] == latest.unsqueeze(1)).all(dim=2)
        bans = torch.where(repeats, -torch.inf, 0.0).to(log_probs)
        log_probs.scatter_add_(1, grams[:, :, -1], bans)
    return log_probs


def block_repeated_ngrams() -> None:
    """Without its CUDA extension, fairseq 0.12.2 bans nothing.

    It looks for the latest words at the end of its buffer of tokens, where there is only padding.
    """

    def block(
        self: NGramRepeatBlock, tokens: Tensor, lprobs: Tensor, bsz: int, beam_size: int, step: int
    ) -> Tensor:
        return ban_repeats(lprobs, tokens[:, 1 : step + 1], self.no_repeat_ngram_size)

    NGramRepeatBlock._no_repeat_ngram = block
