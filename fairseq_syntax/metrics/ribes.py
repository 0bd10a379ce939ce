"""RIBES (Isozaki et al. 2010): how well a translation keeps the reference's word order."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from sacrebleu.metrics.base import Metric, Score, Signature

from fairseq_syntax.errors import InputError

ALPHA, BETA = 0.25, 0.10
MAX_TOKENS = 20_000  # Aligning a sentence takes time in the square of its length.


def ribes(hypothesis: Sequence[str], reference: Sequence[str]) -> float:
    """One sentence's score, from 0 to 1."""
    positions = align(hypothesis, reference)
    count = len(positions)
    if count > 1:
        order = _ascending_pairs(positions) / math.comb(count, 2)
    elif count == len(reference) == 1:
        order = 1.0
    else:
        return 0.0
    brevity = min(1.0, math.exp(1 - len(reference) / len(hypothesis)))
    return order * (count / len(hypothesis)) ** ALPHA * brevity**BETA


def align(hypothesis: Sequence[str], reference: Sequence[str]) -> list[int]:
    """The reference position of each hypothesis word that has one.

    A word is placed by the shortest n-gram that ends or begins with it and occurs exactly once in
    each sentence. Of two such n-grams of one length, the one that ends with the word wins.
    """
    from_left = _unique_endings(hypothesis, reference)
    from_right = reversed([*_unique_endings(hypothesis[::-1], reference[::-1])])
    return [
        position if left <= right else len(reference) - 1 - mirrored
        for (left, position), (right, mirrored) in zip(from_left, from_right)
        if min(left, right) < math.inf
    ]


def _unique_endings(
    hypothesis: Sequence[str], reference: Sequence[str]
) -> Iterator[tuple[float, int]]:
    """For each hypothesis word, the shortest n-gram ending there that each sentence has once.

    Yields its length, infinite if there is none, and where it ends in the reference. It exists
    when the text up to the word agrees with one place in the reference for longer than with any
    other place in either sentence.
    """
    ids: dict[str | None, int] = {}
    text = np.array([ids.setdefault(word, len(ids)) for word in (*hypothesis, None, *reference)])
    offset = len(hypothesis) + 1
    agreement = np.zeros(len(text) + 1, np.int32)  # For how many words; shifted right by one.
    for index in range(len(hypothesis)):
        lengths = (agreement[:-1] + 1) * (text == text[index])
        lengths[index] = 0
        agreement[1:] = lengths
        place = int(lengths.argmax())
        longest, lengths[place] = lengths[place], 0
        rival = int(lengths.max())
        yield (rival + 1 if place >= offset and longest > rival else math.inf), place - offset


def _ascending_pairs(positions: list[int]) -> int:
    earlier: list[int] = []
    pairs = 0
    for position in positions:
        smaller = bisect_left(earlier, position)
        earlier.insert(smaller, position)
        pairs += smaller
    return pairs


class RIBESSignature(Signature):
    def __init__(self, args: dict[str, Any]) -> None:
        super().__init__(args)
        self._abbr |= {"case": "c", "tok": "tok", "alpha": "a", "beta": "b"}
        self.info |= {"case": "lc", "tok": args["tokenizer"].signature(), "alpha": ALPHA}
        self.info |= {"beta": BETA, "version": f"fairseq-syntax-{version('fairseq-syntax')}"}


class RIBES(Metric):
    """The mean over sentences, 0 to 100, as a sacrebleu metric so that its paired tests apply.

    `tokenizer` is one of sacrebleu's. Each sentence takes its best reference.
    """

    _SIGNATURE_TYPE = RIBESSignature

    def __init__(
        self, tokenizer: Callable[[str], str], references: Sequence[Sequence[str]] | None = None
    ) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        if references is not None:
            self._ref_cache = self._cache_references(references)

    def _preprocess_segment(self, sent: str) -> str:
        return self.tokenizer(sent.rstrip()).lower()

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        return {"words": [reference.split() for reference in refs]}

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: Any) -> Any:
        for number, line in enumerate(hypotheses, 1):
            if len(line) > MAX_TOKENS and (size := len(self.tokenizer(line).split())) > MAX_TOKENS:
                raise InputError(
                    f"translation {number} has {size:,} tokens, and RIBES takes {MAX_TOKENS:,}; "
                    "choose other --metrics"
                )
        return super()._extract_corpus_statistics(hypotheses, references)

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict) -> list[float]:
        return [max(ribes(hypothesis.split(), words) for words in ref_kwargs["words"]), 1]

    def _aggregate_and_compute(self, stats: list[list[float]]) -> Score:
        return self._compute_score_from_stats([math.fsum(column) for column in zip(*stats)])

    def _compute_score_from_stats(self, stats: list[float]) -> Score:
        total, sentences = stats
        return Score("RIBES", float(100 * total / sentences))
