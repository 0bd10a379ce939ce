import math
import random
import re
from itertools import combinations

import pytest
from support.commands import column, generate

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.ribes import align, ribes
from fairseq_syntax.metrics.scorer import Scorer


def places(ngram, words):
    return [i for i in range(len(words)) if words[i : i + len(ngram)] == ngram]


def slow_position(i, hypothesis, reference):
    for width in range(len(hypothesis)):
        for start in (i - width, i):
            if start >= 0 and start + width < len(hypothesis):
                ngram = hypothesis[start : start + width + 1]
                if len(places(ngram, hypothesis)) == len(places(ngram, reference)) == 1:
                    return [places(ngram, reference)[0] + i - start]
    return []


@pytest.mark.parametrize(
    ("reference", "hypothesis", "positions", "score"),
    [
        ("John hit Bob yesterday", "Bob hit John yesterday", [2, 1, 0, 3], 0.5),
        ("the boy read the book", "the book was read by the boy", [3, 4, 2, 0, 1], 0.1839),
        (
            "he was interested in world history because he read the book",
            "he read the book because he was interested in world history",
            [7, 8, 9, 10, 6, 7, 1, 2, 3, 4, 5],
            17 / 55,
        ),
        ("a b c d", "a b", [0, 1], math.exp(-1) ** 0.1),
        ("yes", "oh yes", [0], 0.5**0.25),
        ("oh yes", "yes", [1], 0),
        ("a b", "", [], 0),
        ("", "a b", [], 0),
    ],
)
def test_published_examples_and_edge_cases(reference, hypothesis, positions, score):
    assert align(hypothesis.split(), reference.split()) == positions
    assert ribes(hypothesis.split(), reference.split()) == pytest.approx(score, abs=5e-5)


def test_equals_the_definition_on_repetitive_sentences():
    rng = random.Random(0)
    for _ in range(500):
        alphabet = "abcde"[: rng.randint(1, 5)]
        hypothesis, reference = (rng.choices(alphabet, k=rng.randint(1, 12)) for _ in range(2))
        found = [p for i in range(len(hypothesis)) for p in slow_position(i, hypothesis, reference)]
        assert align(hypothesis, reference) == found
        if pairs := list(combinations(found, 2)):
            order = sum(a < b for a, b in pairs) / len(pairs)
            brevity = min(1, math.exp(1 - len(reference) / len(hypothesis)))
            expected = order * (len(found) / len(hypothesis)) ** 0.25 * brevity**0.1
            assert ribes(hypothesis, reference) == pytest.approx(expected)


def test_only_the_ends_of_a_long_loop_are_placed():
    assert align(["a"] * 3000, ["a"] * 3000) == [0, 2999]


def test_corpus_score_is_the_mean_of_best_references_in_lower_case():
    references = [["John hit Bob yesterday", "x y"], ["c d", "it rains ."]]
    scores = Scorer(references).score("ribes", ["bob hit john yesterday", "It rains."])
    assert (scores.corpus, scores.sentences) == (75, [50, 100])
    assert scores.signature.startswith("nrefs:2|case:lc|tok:13a|alpha:0.25|beta:0.1|")


def test_fairseq_generate_scores_by_ribes(tree_data, tree_checkpoint):
    log = generate(tree_data, tree_checkpoint, "--beam 1 --scoring ribes --ribes-tokenizer char")
    expected = Scorer([column(log, "T")], tokenizer="char").score("ribes", column(log, "D"))
    assert expected.corpus > 0
    assert re.search(r"RIBES = (.*)", log)[1] == f"{expected.corpus:.2f} ({expected.signature})"
    with pytest.raises(InputError, match="tokeniser must be one of"):
        generate(tree_data, tree_checkpoint, "--scoring ribes --ribes-tokenizer 14a")
