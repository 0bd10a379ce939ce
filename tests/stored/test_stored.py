"""What users stored with a release goes on opening, and gives the same output."""

import json
import math
import statistics

import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu, load_model_ensemble_and_task
from stored import make_headed, make_pipeline
from stored.make import FAMILIES, UPDATES, decode, train_family
from support import released
from support.commands import export, generate, lines, preprocess, run

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.tree_search.generator import TreeSequenceGenerator
from fairseq_syntax.syntax.brackets import read_trees
from fairseq_syntax.syntax.conllu import read_graphs

each_family = pytest.mark.parametrize("arch", FAMILIES)


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("stored"))


def expected(v1, arch):
    return json.loads((v1 / f"{arch}.json").read_bytes())


def adam_steps(checkpoint):
    state = load_checkpoint_to_cpu(str(checkpoint))["last_optimizer_state"]["state"]
    return {int(moments["step"]) for moments in state.values()}


def translated(folder, sources):
    return fairseq_syntax.load(folder).translate(sources, beam=1, max_len_b=40)


def sources_for(v1, arch):
    if arch == "seq2drnn_parser":
        return [" ".join(tree.words) for tree in read_trees(v1 / "test.en.tree")]
    return list(read_graphs(v1 / "test.de.conllu"))


def assert_scores_the_reference_trees_as_it_did(v1, arch, models):
    """The release's search is gone, but a given tree's score depends on the weights alone."""
    overrides = {"data": str(v1 / FAMILIES[arch][0])}
    _, _, task = load_model_ensemble_and_task([str(v1 / f"{arch}.pt")], overrides)
    task.load_dataset("test")
    sample = task.dataset("test").collater([task.dataset("test")[i] for i in range(6)])
    options, trees = SearchOptions(score_reference=True), task.vocabularies.trees
    found = TreeSequenceGenerator(models, trees, options, is_parsing=True).generate(models, sample)
    for index, (best,) in zip(sample["id"], found, strict=True):
        scores = (best["positional_scores"] / math.log(2)).tolist()
        assert scores == pytest.approx(expected(v1, arch)["reference_scores"][index], abs=5e-3)


@pytest.mark.parametrize("arch", [arch for arch in FAMILIES if "seq2drnn" in arch])
def test_a_tree_decoder_has_its_weights_as_a_checkpoint_a_folder_and_a_new_export(
    v1, arch, tmp_path
):
    data, checkpoint, now = v1 / FAMILIES[arch][0], v1 / f"{arch}.pt", decode(v1, arch, tmp_path)
    models, _, _ = load_model_ensemble_and_task([str(checkpoint)], {"data": str(data)})
    assert_scores_the_reference_trees_as_it_did(v1, arch, models)
    for folder in (v1 / arch, export(checkpoint, data, tmp_path / "model")):
        model = fairseq_syntax.load(folder)
        assert_scores_the_reference_trees_as_it_did(v1, arch, [*model.models])
        results = model.translate(sources_for(v1, arch), beam=1, max_len_b=40)
        assert [str(result.tree) for result in results] == now["trees"]
        assert [result.score for result in results] == pytest.approx(now["scores"], abs=1e-3)


def test_a_graph_model_decodes_and_scores_as_it_did(v1, tmp_path):
    now, then = decode(v1, "sgbd", tmp_path), expected(v1, "sgbd")
    assert now["texts"] == then["texts"]
    assert now["scores"] == pytest.approx(then["scores"], abs=1e-3)
    for ours, theirs in zip(now["reference_scores"], then["reference_scores"], strict=True):
        assert ours == pytest.approx(theirs, abs=5e-3)
    for model in (v1 / "sgbd", export(v1 / "sgbd.pt", v1 / "data", tmp_path / "model")):
        results = translated(model, sources_for(v1, "sgbd"))
        assert [result.score for result in results] == pytest.approx(then["scores"], abs=1e-3)
        assert [result.text for result in results] == then["texts"]


def test_the_flags_of_the_former_search_are_dropped_from_a_checkpoint(v1, tmp_path):
    state = torch.load(v1 / "seq2drnn_sync.pt", weights_only=False)
    retired = {
        "leaf_reward": 1,
        "length_retries": 3,
        "steering_edits": 0.3,
        "distinct_sentences": True,
    }
    state["cfg"]["task"] |= retired
    torch.save(state, tmp_path / "model.pt")
    _, _, task = load_model_ensemble_and_task(
        [str(tmp_path / "model.pt")], {"data": str(v1 / "data")}
    )
    assert task.cfg.tree_beam == 4 and not retired.keys() & task.cfg.keys()


@each_family
def test_training_resumes_with_the_same_flags(v1, arch, tmp_path):
    stored = v1 / f"{arch}.pt"
    resumed = train_family(v1, arch, tmp_path, UPDATES + 1, "--restore-file", stored)
    before, after = (load_checkpoint_to_cpu(str(path)) for path in (stored, resumed))
    assert adam_steps(resumed) == {UPDATES + 1}
    weights = [name for name in after["model"] if name.endswith("weight")]
    steps = [(after["model"][name] - before["model"][name]).abs().max() for name in weights]
    assert 0 < statistics.median(steps) < 0.1  # One step of Adam, at a rate of 0.03.


def test_a_pipeline_and_its_tagger_decode_translate_and_resume(tmp_path):
    v2 = released.unpack(tmp_path, "v2")
    then, now = expected(v2, "tagger"), make_pipeline.decode(v2, tmp_path)
    assert now["trees"] == then["trees"]
    assert now["scores"] == pytest.approx(then["scores"], abs=1e-3)
    results = translated(v2 / "model", lines(v2 / "test.de"))
    assert [str(result.tree) for result in results] == then["trees"]
    updates, restore = make_pipeline.UPDATES + 1, ("--restore-file", v2 / "tagger.pt")
    assert adam_steps(make_pipeline.train_tagger(v2, tmp_path, updates, *restore)) == {updates}


@pytest.mark.parametrize("name", make_headed.MODELS)
def test_a_model_of_dependencies_decodes_translates_and_resumes(name, tmp_path):
    v2, updates = released.unpack(tmp_path, "v2-headed"), make_headed.UPDATES + 1
    now = make_headed.decode(v2, name, tmp_path)
    if name == "seq2drnn_sync":  # Its search has changed, so the checkpoint is held to the folder.
        words = [line for line in now if line[:1].isdecimal()]
        assert len(words) >= 6 and words[: len(words) // 2] == words[len(words) // 2 :]
    else:
        assert now == expected(v2, name)
    last = make_headed.train_model(v2, name, tmp_path, updates, "--restore-file", v2 / f"{name}.pt")
    assert adam_steps(last) == {updates}


def test_a_newer_format_is_refused_by_name(tmp_path):
    v1 = released.unpack(tmp_path)
    data, model, checkpoint = v1 / "data", v1 / "seq2drnn_sync", v1 / "seq2drnn_sync.pt"
    for folder in (data, model):
        (folder / "syntax.json").write_text('{"format_version": 99, "all": "has changed"}')
    (model / "model.pt").rename(model / "weights.v99")
    for use in (
        lambda: train_family(v1, "seq2drnn_sync", tmp_path, 1),
        lambda: generate(data, checkpoint),
        lambda: export(checkpoint, data, tmp_path / "model"),
        lambda: preprocess(tmp_path, data, "--overwrite"),
        lambda: fairseq_syntax.load(model),
        lambda: run("fairseq-syntax", "translate", model, v1 / "test.de.conllu"),
    ):
        with pytest.raises((InputError, SystemExit), match=r"syntax\.json has format version 99"):
            use()
