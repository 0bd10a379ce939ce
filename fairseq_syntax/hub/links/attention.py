"""Links from a model's attention."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from fairseq_syntax.hub.links.projection import Links, Words
from fairseq_syntax.hub.offsets import locate

_SPELLING = 10  # How much a link gains if its words are spelt the same.
_ALIKE, _SAME = 0.02, 0.3  # The attention that such words are credited with, if they have none.
_CHANCE = 0.2  # The likeness that unrelated words may have.
_ISOLATED = 0.1  # The support of a link whose neighbours have none.


def attention_links(
    attention: np.ndarray, pieces: Sequence[str], source: str, spellings: Sequence[str], text: str
) -> Links:
    """`attention` is [the `spellings` of `text`, the `pieces` of `source`].

    Attention misses names and numbers, and dwells on a few words. So a link gains if its words are
    spelt alike, or if the words beside them are linked, and every source word gets an equal say.
    """
    ours, theirs = Words(source), Words(text)
    weights = _pool(_pool(attention.T, pieces, source, ours).T, spellings, text, theirs) + 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    likeness = _likeness(theirs.texts, ours.texts)
    evidence = weights + _SPELLING * likeness * (weights + _ALIKE + _SAME * (likeness == 1))
    weights = _balanced(evidence)
    for _ in range(2):
        support = np.full_like(weights, _ISOLATED)
        support[1:, 1:] += weights[:-1, :-1]
        support[:-1, :-1] += weights[1:, 1:]
        weights = _balanced(evidence * support)
    return Links.of(weights, ours, theirs)


def _pool(rows: np.ndarray, pieces: Sequence[str], text: str, words: Words) -> np.ndarray:
    """For each word, the sum of the rows of the pieces that touch it."""
    starts, ends = np.array(locate(pieces, text), int).reshape(-1, 2)[: len(rows)].T
    sums = np.zeros((len(rows) + 1, rows.shape[1]))
    sums[1:] = rows.cumsum(axis=0, dtype=float)
    firsts = np.maximum(ends, starts + 1).searchsorted(words.starts, "right")
    return sums[starts.searchsorted(words.ends)] - sums[firsts]


def _likeness(rows: list[str], columns: list[str]) -> np.ndarray:
    """The Dice coefficient of two words' trigrams, for each pair in which it is not mere chance."""
    owners: dict[str, list[int]] = {}
    ours, theirs = [*map(_trigrams, rows)], [*map(_trigrams, columns)]
    for column, trigrams in enumerate(theirs):
        for trigram in trigrams:
            owners.setdefault(trigram, []).append(column)
    shared = np.zeros((len(rows), len(columns)))
    for row, trigrams in enumerate(ours):
        for trigram in trigrams & owners.keys():
            shared[row, owners[trigram]] += 2
    dice = shared / np.add.outer([*map(len, ours)], [*map(len, theirs)])
    return dice * (dice > _CHANCE)


def _trigrams(word: str) -> set[str]:
    letters = unicodedata.normalize("NFKD", word.casefold())
    word = f" {''.join(c for c in letters if not unicodedata.combining(c)) or word} "
    return {word[start : start + 3] for start in range(len(word) - 2)}


def _balanced(weights: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling: each row sums to 1, and the columns' sums are nearly equal."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    for _ in range(3):
        weights /= weights.sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
    return weights
