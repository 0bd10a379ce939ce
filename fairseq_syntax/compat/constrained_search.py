"""Keeps impossible hypotheses out of the beam of fairseq's search for --constraints."""

import functools
from typing import Any

from fairseq.search import LexicallyConstrainedBeamSearch


def prefer_possible() -> None:
    """It deals out the beam by the terms that are met, to candidates with a score of -inf too.

    Where a prefix or a template allows few words, those would take the places of all the others.
    """
    deal = LexicallyConstrainedBeamSearch.step_sentence

    @functools.wraps(deal)
    def step_sentence(self: LexicallyConstrainedBeamSearch, *args: Any) -> tuple[Any, ...]:
        wanted, self.num_cands = self.num_cands, None
        scores, words, beams, states = deal(self, *args)
        self.num_cands = wanted
        order = scores.isneginf().byte().argsort(stable=True)[:wanted]
        return scores[order], words[order], beams[order], [states[i] for i in order.tolist()]

    LexicallyConstrainedBeamSearch.step_sentence = step_sentence
