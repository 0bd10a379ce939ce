"""The level-parallel loss against the node-by-node reference."""

import math
import random

import pytest
import torch
from fairseq import metrics
from support.tiny.reference_decoder import Node, Reference, reference_for
from support.tiny.trees import (
    ATTENTIVE,
    EOS,
    SWITCHES,
    make_model,
    make_sample,
    make_task,
    random_sources,
    random_tree,
)

from fairseq_syntax.data.annotations.controls import ControlTrees
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES
from fairseq_syntax.training.tree_cross_entropy import TreeCrossEntropy


def criterion(task):
    return TreeCrossEntropy(
        task, 0.1, topology_weight=0.7, tag_weight=0.3, next_word_weight=0.4, sentence_avg=False
    )


def random_batch(task, seed, size=4):
    rng = random.Random(seed)
    sources = random_sources(rng, task, size)
    return sources, [random_tree(rng, task.tree_vocabulary) for _ in sources]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("switches", SWITCHES)
def test_loss_and_gradients_equal_the_reference(switches, seed, monkeypatch):
    monkeypatch.setattr("fairseq_syntax.modules.tree.attention._CPU_BLOCK", [1, 200, 10**6][seed])
    monkeypatch.setattr("fairseq_syntax.modules.tree.word_logits._CPU_BLOCK", [1, 40, 10**6][seed])
    task = make_task()
    model = make_model(task, switches, seed, promise="on" if seed else "off")
    sources, trees = random_batch(task, seed)
    sample = make_sample(sources, [tree.rows() for tree in trees], left_pad=seed != 1)
    loss, _, _ = criterion(task)(model, sample)

    expected = 0
    for source, tree in zip(sources, trees):
        reference = reference_for(model, source, EOS)
        label, topology, tag = reference.losses(tree, smoothing=0.1)
        expected += label + 0.7 * topology + 0.3 * tag
        if switches == ATTENTIVE:
            words = [label for _, label, is_leaf in tree.shape() if is_leaf]
            expected += 0.4 * reference.next_word_loss(words, smoothing=0.1)
    torch.testing.assert_close(loss, expected)
    names, weights = zip(*model.named_parameters())
    torch.testing.assert_close(
        dict(zip(names, torch.autograd.grad(loss, weights))),
        dict(zip(names, torch.autograd.grad(expected, weights))),
        rtol=1e-3,
        atol=2e-4,
    )


@pytest.mark.parametrize("promise", ["on", "off"])
def test_only_the_promise_context_shows_a_node_that_its_parent_has_a_sibling(promise):
    task = make_task()
    model = make_model(task, ("on", "on"), promise=promise)
    phrase = [(1, 0, -1), (2, 5, 1)]
    sample = make_sample([torch.tensor([4, EOS])] * 2, [phrase, [*phrase, (1, 6, 1)]])
    alone, followed = model(sample["net_input"], sample["trees"]).features[[1, 3]]
    assert torch.allclose(alone, followed, atol=1e-5) == (promise == "off")


@pytest.mark.parametrize("trees", [[[Node(5, 1)]], [[]], [[], [Node(5, 1)]]])
@pytest.mark.parametrize("switches", [("on", "on"), ATTENTIVE])
def test_every_weight_gets_a_gradient_without_phrases_siblings_or_nodes(switches, trees):
    task = make_task()
    model = make_model(task, switches).train()
    sources = random_sources(random.Random(0), task, len(trees))
    sample = make_sample(sources, [Node(children=nodes).rows() for nodes in trees])
    criterion(task)(model, sample)[0].backward()
    for name, weight in model.named_parameters():
        assert weight.grad is not None and weight.grad.isfinite().all(), name


def test_the_control_has_balanced_trees_over_the_same_words():
    trees = make_task().tree_vocabulary
    control = ControlTrees(trees.words, trees.phrases, trees.tags)
    real = [(1, 0, -1), (2, 4, 1), (2, 5, CONTINUES), (2, 6, 2), (1, 7, 1), (1, 8, 2), (1, 9, 1)]
    batch = control.collate([[torch.tensor(real).flatten(), torch.zeros(0).long()]], None, 1)
    rows = torch.stack([batch["depth"], batch["label"], batch["tag"]], dim=1).tolist()
    expected = "(ROOT (X (X (XX w0w1) (XX w2)) (X (XX w3) (X (XX w4) (XX w5)))))"
    assert str(trees.decode(rows)) == expected and batch["lengths"].tolist() == [6, 0]


def test_logged_figures_do_not_depend_on_how_workers_share_a_batch():
    task = make_task()
    model = make_model(task, ("on", "on"))
    sources, trees = random_batch(task, seed=5)

    def logged(*parts):
        samples = [make_sample(sources[p], [tree.rows() for tree in trees[p]]) for p in parts]
        with metrics.aggregate(new_root=True) as meters:
            TreeCrossEntropy.reduce_metrics([criterion(task)(model, s)[2] for s in samples])
        return meters.get_smoothed_values()

    whole = logged(slice(4))
    assert logged(slice(1), slice(1, 4)) == pytest.approx(whole, rel=1e-3)
    log_prob = sum(Reference(model, s, EOS).log_prob(t) for s, t in zip(sources, trees))
    tokens = sum(leaf for tree in trees for *_, leaf in tree.shape()) + len(trees)
    assert whole["ppl"] == pytest.approx(math.exp(-log_prob / tokens), rel=1e-3)
    assert {"label_loss", "leaf_loss", "sibling_accuracy", "attention_entropy"} < whole.keys()
