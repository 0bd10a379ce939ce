"""Makes --no-repeat-ngram-size and --constraints work in fairseq's own search."""

from typing import Any

import torch
from fairseq.ngram_repeat_block import NGramRepeatBlock
from fairseq.search import LexicallyConstrainedBeamSearch
from torch import Tensor

from fairseq_syntax.compat.repairs import Function, repair


@repair(NGramRepeatBlock, "_no_repeat_ngram", "--no-repeat-ngram-size needs no CUDA extension")
def ban_repeats(
    _: Function, block: Any, tokens: Tensor, log_probs: Tensor, batch: int, beam: int, step: int
) -> Tensor:
    """Ban, in place, the words [N, V] that would repeat an n-gram of `tokens` [N, T].

    fairseq 0.12.2 bans nothing: it takes the padding at the end of `tokens` for the latest words.
    """
    history, size = tokens[:, 1 : step + 1], block.no_repeat_ngram_size
    if 0 < size <= step:
        grams, latest = history.unfold(1, size, 1), history[:, step + 1 - size :]
        repeats = (grams[:, :, :-1] == latest.unsqueeze(1)).all(dim=2)
        bans = torch.where(repeats, -torch.inf, 0.0).to(log_probs)
        log_probs.scatter_add_(1, grams[:, :, -1], bans)
    return log_probs


@repair(LexicallyConstrainedBeamSearch, "step_sentence", "--constraints works after a prefix")
def prefer_possible(step: Function, search: Any, *args: Any) -> tuple[Any, ...]:
    """fairseq deals out the beam by the terms that are met, to candidates with a score of -inf too.

    Where a prefix or a template allows few words, those would take the places of all the others.
    """
    wanted, search.num_cands = search.num_cands, None
    scores, words, beams, states = step(search, *args)
    search.num_cands = wanted
    order = scores.isneginf().byte().argsort(stable=True)[:wanted]
    return scores[order], words[order], beams[order], [states[i] for i in order.tolist()]
