"""The leaf reward that `export` sets."""

import shutil

import pytest
import sacrebleu
import torch
from commands import export, lines

import fairseq_syntax


def altered(checkpoint, folder, sibling_bias=0.0, **task_flags):
    state = torch.load(checkpoint, weights_only=False)
    state["model"]["decoder.head.topology.bias"][1] += sibling_bias
    state["cfg"]["task"].update(task_flags)
    torch.save(state, folder / "altered.pt")
    return folder / "altered.pt"


@pytest.mark.parametrize("bias", [-2, 1.5], ids=["too short", "too long"])
def test_export_corrects_a_models_length(corpus, tree_data, tree_checkpoint, tmp_path, bias):
    checkpoint = altered(tree_checkpoint, tmp_path, bias, valid_subset="train")
    model = fairseq_syntax.load(export(checkpoint, tree_data, tmp_path / "model"))

    references = lines(corpus / "train.en")[::2]

    def bleu(**options):
        results = model.translate(
            lines(corpus / "train.de")[::2], max_len_a=2, max_len_b=10, **options
        )
        return sacrebleu.corpus_bleu([r.text for r in results], [references]).score

    assert (model.task.cfg.leaf_reward - 0.75) * bias < 0
    assert bleu() > bleu(leaf_reward=0.75)


def test_the_reward_stays_if_it_was_chosen_or_cannot_be_tuned(
    tree_data, tree_checkpoint, tmp_path, caplog
):
    chosen = altered(tree_checkpoint, tmp_path, -2, leaf_reward=0.1, valid_subset="train")
    assert (
        fairseq_syntax.load(export(chosen, tree_data, tmp_path / "a")).task.cfg.leaf_reward == 0.1
    )
    few = export(altered(tree_checkpoint, tmp_path, -2), tree_data, tmp_path / "few")
    assert fairseq_syntax.load(few).task.cfg.leaf_reward == 0.75
    data = shutil.copytree(tree_data, tmp_path / "data", ignore=shutil.ignore_patterns("valid.*"))
    folder = export(altered(tree_checkpoint, tmp_path, -2), data, tmp_path / "b")
    assert fairseq_syntax.load(folder).task.cfg.leaf_reward == 0.75
    assert "the leaf reward stays at 0.75" in caplog.text
