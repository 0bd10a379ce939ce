"""--steering-edits: the edited trees, and what is learnt from them."""

import pytest
import torch
from commands import TRANSFORMER, build, column, generate, train

from fairseq_syntax import InputError, parse_tree
from fairseq_syntax.criterions.tree_cross_entropy import TreeCrossEntropy
from fairseq_syntax.syntax.edits import rare_shapes
from fairseq_syntax.syntax.spacing import guess_line, space_like

TREE = "--arch seq2drnn_sync_fast --criterion tree_cross_entropy --encoder-hidden-size 16"
PARK = "(PP (IN in) (NP (DT a) (NN park)))"


def edited(brackets, surest=False):
    tree = parse_tree(brackets)
    return rare_shapes(space_like(tree, guess_line(tree, "en"))[0], surest)


@pytest.mark.parametrize(
    ("subject", "verb", "expected"),
    [
        ("(DT The) (NN man)", f"(VBZ sits) {PARK}", ["In a park, the man sits."]),
        ("(DT the) (NN man)", f"(VBZ sits) {PARK}", ["in a park, the man sits."]),
        ("(NNP Ann)", f"(VBZ sits) {PARK}", ["In a park, Ann sits."]),
        ("(PRP I)", f"(VBP sit) {PARK}", ["In a park, I sit."]),
        ("(PRP I)", f"(VBP sit) {PARK} (NP (NN today))", []),
        ("(PRP I)", "(VBP think) (PP (IN of) (NP (PRP you)))", []),
        ("(DT The) (NN man)", "(VBZ is) (VP (VBG sitting))", []),
        (
            "(DT A) (NN man)",
            f"(VBZ is) (VP (VBG sitting) {PARK})",
            ["In a park, a man is sitting.", "There is a man sitting in a park."],
        ),
    ],
)
def test_the_words_of_each_edit(subject, verb, expected):
    trees = edited(f"(S (NP {subject}) (VP {verb}) (. .))")
    assert ["".join(tree.words).strip() for tree in trees] == expected


def test_the_trees_of_each_edit():
    trees = edited(f"(S (NP (NNS Men)) (VP (VBP are) (VP (VBG sitting) {PARK})))")
    assert [tree.with_words(map(str.strip, tree.words)) for tree in trees] == [
        parse_tree(
            f"(S {PARK.replace('in', 'In')} (, ,) (NP (NNS men)) (VP (VBP are) (VP (VBG sitting))))"
        ),
        parse_tree(
            f"(S (NP (EX There)) (VP (VBP are) (NP (NP (NNS men)) (VP (VBG sitting) {PARK}))))"
        ),
    ]
    assert not edited(f"(NP (NP (NNS Men)) {PARK})")


def test_the_surest_edit_fronts_the_verbs_own_phrase():
    brackets = f"(S (NP (PRP I)) (VP (VBP sit) (PP (IN by) (NP (NP (NNS trees)) {PARK}))))"
    firsts = ([tree.words[0] for tree in edited(brackets, surest)] for surest in (False, True))
    assert [*firsts] == [[" In", " By"], [" By"]]


def batch(task, split="train", epoch=1):
    task.load_dataset(split)
    dataset = task.dataset(split)
    dataset.set_epoch(epoch)
    return dataset.collater([dataset[index] for index in range(min(len(dataset), 100))])


def test_each_epoch_edits_other_training_trees_and_a_rerun_the_same(tree_data):
    task, _ = build(tree_data, TREE, "--steering-edits 0.5")
    first, again, second = (batch(task, epoch=epoch)["trees"] for epoch in (1, 1, 2))
    assert first["label"].equal(again["label"]) and not first["label"].equal(second["label"])
    every = batch(build(tree_data, TREE, "--steering-edits 1")[0])["trees"]
    assert 0 < first["given"].sum() < every["given"].sum()
    assert every["sentence"][every["given"]].bincount().max() == 1
    assert "given" not in batch(task, "valid")["trees"]


def test_the_given_node_has_no_loss(tree_data):
    task, model = build(tree_data, TREE, "--steering-edits 1")
    sample, seen = batch(task), []
    model.decoder.register_forward_hook(lambda *args: seen.append(args[-1].features))
    loss = TreeCrossEntropy(task, 0.1, 1, 0, False)(model, sample)[0]
    (gradient,) = torch.autograd.grad(loss, seen)
    assert sample["trees"]["given"].any() and gradient.eq(0).all(1).equal(sample["trees"]["given"])


def test_the_fast_preset_trains_with_edits_and_decodes(tree_data, tmp_path):
    checkpoint = train(tree_data, tmp_path, TREE, "--steering-edits 0.3 --max-update 2")
    assert len(column(generate(tree_data, checkpoint, "--max-len-b 6"), "D")) == 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{TREE} --steering-edits 2", "must be from 0 to 1"),
        (f"{TRANSFORMER} --steering-edits 0.3", "--steering-edits needs a tree model"),
    ],
)
def test_edits_that_cannot_work_are_refused(tree_data, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        train(tree_data, tmp_path, flags)
