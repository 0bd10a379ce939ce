"""Trees as tags, and the search for the best tags."""

import random
from itertools import product

import numpy as np
import pytest

from fairseq_syntax import parse_tree, read_trees
from fairseq_syntax.generation.tagging.viterbi import MAX_STACK, best_sides
from fairseq_syntax.syntax.tetra import Tag, from_tags, to_tags


def there_and_back(tree, max_depth=None):
    leaves = [(node.label, node.word) for node in tree.nodes if node.word is not None]
    return from_tags(to_tags(tree), leaves, max_depth)


def depths(sides):
    """The stack's depth after each tag."""
    return np.cumsum([-right if place % 2 else 1 - right for place, right in enumerate(sides)])


def is_tree(sides):
    return depths(sides).min() == 1 == depths(sides)[-1]


def test_the_tags_of_a_small_tree():
    tree = parse_tree("(S (NP (PRP She)) (VP (VBZ reads) (NP (JJ old) (NNS books))) (. .))")
    letters = ("lr", "LR")
    tags = ["/".join([letters[i % 2][t.is_right], *t.labels]) for i, t in enumerate(to_tags(tree))]
    assert " ".join(tags) == "l/NP L/S l L/VP l R/NP r R r"


@pytest.mark.parametrize(
    "text",
    [
        "(ROOT)",
        "(ROOT (NN word))",
        "(ROOT (A (B (C (D (E (NN word)))))))",
        "(ROOT (S (NN a)) (. .) (S (NN b) (NN c)))",
        "(ROOT " + "(S (NN a) " * 400 + "(NN b)" + " (NN c))" * 400 + ")",
    ],
)
def test_odd_trees_come_back(text):
    assert there_and_back(parse_tree(text)) == parse_tree(text)


def test_every_real_tree_comes_back(real_data):
    trees = [*read_trees(real_data / "gum-full/valid.tree")]
    assert len(trees) > 1_000
    assert [tree for tree in trees if there_and_back(tree) != tree] == []


def test_a_limit_on_depth_drops_phrases_and_keeps_words():
    tree = parse_tree("(S (NP (NN a)) (VP (VB b) (NP (NP (NN c)) (NN d))))")
    assert str(there_and_back(tree, 3)) == "(ROOT (S (NP (NN a)) (VP (VB b) (NN c) (NN d))))"


def test_viterbi_equals_brute_force():
    rng = np.random.default_rng(0)
    lengths = 2 * rng.integers(1, 7, size=60) - 1
    scores = rng.normal(size=(len(lengths), lengths.max(), 2))
    valid = {n: [*filter(is_tree, product((0, 1), repeat=n))] for n in {*lengths.tolist()}}
    assert [len(valid[n]) for n in sorted(valid)] == [1, 1, 2, 5, 14, 42]  # Catalan's numbers.
    for row, length, found in zip(scores, lengths, best_sides(scores, lengths)):
        best = max(valid[length], key=lambda sides: row[np.arange(length), sides].sum())
        assert tuple(found[:length]) == best


@pytest.mark.parametrize("fill", [None, np.nan, np.inf, -np.inf, "left", "right"])
def test_any_scores_and_any_labels_give_a_tree_of_the_words(fill):
    rng, lengths = random.Random(0), np.array([1, 3, 9, 2001])
    scores = np.random.default_rng(0).normal(size=(4, 2001, 2))
    if fill in ("left", "right"):
        scores[:, :, int(fill == "right")] += 100
    elif fill is not None:
        scores[scores > 0] = fill
    for sides, length in zip(best_sides(scores, lengths).astype(int), lengths):
        assert is_tree(sides[:length]) and depths(sides[:length]).max() <= MAX_STACK
        tags = [Tag(bool(side), ("A", "B")[: rng.randrange(3)]) for side in sides[:length]]
        words = [f"w{index}" for index in range(length // 2 + 1)]
        tree = from_tags(tags, [("NN", word) for word in words], max_depth=64)
        assert tree.words == words and tree.depth <= 64
        assert parse_tree(str(tree)) == tree
