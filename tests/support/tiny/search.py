"""Runs the tree search on tiny models, and finds by brute force what it should give."""

import math
import random
from collections import defaultdict
from functools import cache

import pytest
import torch
from fairseq.token_generation_constraints import pack_constraints

from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.tree_search.generator import TreeSequenceGenerator
from support.tiny.reference_decoder import Node, all_forests, reference_for
from support.tiny.trees import (
    ATTENTIVE,
    EOS,
    SWITCHES,
    UNK,
    WITH_PRIOR,
    make_model,
    make_sample,
    make_task,
    make_transformer,
    random_sources,
)

PLAIN, SYNC = SWITCHES[0], SWITCHES[-1]
TASK = make_task()
SOURCES = random_sources(random.Random(0), TASK, 5)
MODELS = {
    "plain": lambda: [make_model(TASK, PLAIN, seed=2)],
    "sync": lambda: [make_model(TASK, SYNC, seed=2)],
    "prior": lambda: [make_model(TASK, WITH_PRIOR, seed=2)],
    "attentive": lambda: [make_model(TASK, ATTENTIVE, seed=2)],
    "transformer": lambda: [make_transformer(TASK)],
    "pre-norm": lambda: [
        make_transformer(
            TASK, decoder_normalize_before=True, decoder_learned_pos=True, layernorm_embedding=True
        )
    ],
    "mixed": lambda: [make_transformer(TASK), *(make_model(TASK, x) for x in (PLAIN, ATTENTIVE))],
}
SEARCHES = {
    "greedy": {"beam": 1},
    "beam": {"beam": 3, "nbest": 3},
    "sampling": {"beam": 3, "nbest": 3, "sampling": True},
}

# fairseq's beam must be smaller than the vocabulary, so this one has words that are never chosen.
SMALL_TASK, SOURCE, WORDS = (
    make_task(words=40, phrases=("NP",)),
    torch.tensor([4, UNK, EOS]),
    [4, 5],
)
UNPRUNED = {"no_template_edits": True} | {
    "beam": 20,
    "nbest": 20,
    "tree_beam": 400,
    "max_len_b": 3,
    "max_tree_depth": 2,
}


def decode(
    models, steering=None, sources=SOURCES, task=TASK, terms=None, is_parsing=False, **options
):
    options = SearchOptions(**{"max_len_b": 9, "max_tree_depth": 5} | options)
    sample = make_sample(sources) | ({"steering": steering} if steering else {})
    packed = terms and pack_constraints([[*map(torch.tensor, own)] for own in terms])
    generator = TreeSequenceGenerator(models, task.tree_vocabulary, options, None, is_parsing)
    return generator.generate(models, sample, constraints=packed)


def rows(hypothesis):
    """Its tree as (depth, label, tag), with a tag of 1 for every leaf."""
    nodes = hypothesis["nodes"]
    columns = torch.stack([nodes.depth, nodes.label, 2 * nodes.is_leaf - 1], dim=1)
    return tuple(map(tuple, columns.tolist()))


def leaves(tree):
    return tuple(label for _, label, tag in tree if tag >= 0)


def outputs(results):
    """For comparing with `==`. The scores may differ by rounding."""
    return [
        [(str(h["tree"]), pytest.approx(h["score"].item(), abs=1e-3)) for h in found]
        for found in results
    ]


@cache
def small(switches=SYNC, seed=3):
    """A model of two words and one phrase, and the log-probability of each tree within UNPRUNED."""
    model = make_model(SMALL_TASK, switches, seed)
    head = model.decoder.head
    head.words.bias.data[6:] = head.words.bias.data[UNK] = head.phrases.bias.data[1] = -1e4
    with torch.no_grad():
        reference = reference_for(model, SOURCE, EOS)
        forests = (f for size in (1, 2, 3) for f in all_forests(size, 2, WORDS, [0]))
        trees = [Node(children=forest) for forest in forests]
        return model, {tuple(tree.rows()): reference.log_prob(tree) for tree in trees}


def by_sentence(trees):
    """For each sequence of words, the logarithm of its trees' summed probability, and the best."""
    groups = defaultdict(list)
    for tree in trees:
        groups[leaves(tree)].append(tree)
    return {
        words: (math.log(sum(math.exp(trees[t]) for t in own)), max(own, key=trees.get))
        for words, own in groups.items()
    }


def of_known_words(found):
    """Rounding leaves a next-word head a little weight, with which it may choose any word."""
    return [h for h in found if {*leaves(rows(h))} <= {*WORDS}]


def assert_finds_just(trees, found, count_once=True):
    """`found` has each sentence of these trees, with their summed score and the best of them."""
    expected = by_sentence(trees)
    found = {leaves(rows(h)): h for h in of_known_words(found)}
    assert {words: rows(h) for words, h in found.items()} == {w: x[1] for w, x in expected.items()}
    if count_once:
        totals = {words: h["positional_scores"].sum().item() for words, h in found.items()}
        assert totals == pytest.approx({w: x[0] for w, x in expected.items()}, abs=1e-3)
