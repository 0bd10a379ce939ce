"""The benchmark command on tiny models. No test depends on how long anything takes."""

import json
import subprocess
import sys
from importlib import import_module
from statistics import median

import pytest
import sacrebleu
import torch
from fairseq.data import data_utils
from support.commands import (
    REPOSITORY,
    SGB_SIZES,
    column,
    generate,
    lines,
    train,
    words,
)

LSTM = "--arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8 --decoder-out-embed-dim 8"


@pytest.fixture(scope="module")
def script():
    """Imports the script, or a module of its package."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(REPOSITORY / "benchmarks")
        yield import_module


@pytest.fixture(scope="module")
def work(tree_data, tree_checkpoint, graph_data, tmp_path_factory):
    """One model lies where an experiment leaves it, and the others in folders of their names."""
    folder = tmp_path_factory.mktemp("work")
    (run := folder / "runs/seq2drnn_sync/lr-0.005/seed-1").mkdir(parents=True)
    (run / "test-lenpen-1.txt").touch()
    (run / tree_checkpoint.name).symlink_to(tree_checkpoint)
    (folder / "data").symlink_to(tree_data)
    (folder / "graphs").symlink_to(graph_data)
    brief = "--max-update 1 --disable-validation"
    train(tree_data, folder / "lstm", LSTM, brief)
    frozen = "--arch sgbc_small --bert-layers 1 --freeze-bert"
    train(graph_data, folder / "sgbc", frozen, SGB_SIZES, brief)
    return folder


@pytest.fixture
def job(script, work, corpus, tmp_path):
    """Builds one side of a row in this process, and warms it up."""
    rows = script("benchmarking.rows")
    settings = rows.Settings(work, corpus, threads=1, batch_size=5, pairs=150, data_name="graphs")

    def build(name, side):
        row = next(row for row in rows.ROWS if row.name == name)
        built = script("benchmarking.turns").build_job(getattr(row, side), settings, tmp_path)
        batches = built.choose_batches()
        built.warm_up(batches)
        return built, batches

    return build


def test_the_command_prints_a_table_and_writes_json(work, corpus, tree_checkpoint, tmp_path):
    argv = words(
        REPOSITORY / "benchmarks/speed.py",
        work,
        corpus,
        "--rows 'train:*/lstm' 'beam5:*/lstm' --threads 1 --repeats 2",
        "--batch-size 12 --train-batches 2 --decoding 'seq2drnn_sync=--lenpen 0.5'",
        "--decoding 'lstm=--max-len-a 0 --max-len-b 3 --min-len 3' --json",
        tmp_path / "out.json",
    )
    done = subprocess.run([sys.executable, *argv], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert f"{work / 'seq2drnn_attn/checkpoint_last.pt'} is missing" in done.stderr
    results = json.loads((tmp_path / "out.json").read_bytes())
    assert [*results["skipped"]] == ["train:seq2drnn_attn/lstm", "beam5:seq2drnn_attn/lstm"]
    training, decoding = results["rows"]
    for row, sentences, line in zip(results["rows"], (24, 12), done.stdout.splitlines()[2:]):
        ours, peer = row["ours"], row["peer"]
        assert ours["sentences"] == peer["sentences"] == sentences
        assert ours["sentences_per_second"] == sentences / median(ours["seconds"])
        ratios = sorted(theirs / own for own, theirs in zip(ours["seconds"], peer["seconds"]))
        assert ratios == [row["ratio"]["min"], row["ratio"]["max"]]
        assert line.split()[:2] == [row["row"], f"{median(ratios):.2f}"]
        assert 50 < ours["peak_mib"] < 5_000
    assert "bleu" not in training["ours"]
    flags = "--max-len-a 1.5 --max-len-b 10 --lenpen 0.5"
    texts = column(generate(work / "data", tree_checkpoint, flags), "D")
    expected = sacrebleu.corpus_bleu(texts, [lines(corpus / "test.en")]).score
    assert 0 < decoding["ours"]["bleu"] == pytest.approx(expected)
    assert decoding["peer"]["at_cap"] == 1


def test_a_tagger_on_a_users_own_data_bin_has_its_backbones_bleu(
    script, tagger, pipeline, raw, tmp_path
):
    links = {"transformer": tagger / "host", "syntax_transformer": tagger / "tagger"}
    for name, target in (links | {"data-bin": pipeline("iwslt") / "data"}).items():
        (tmp_path / name).symlink_to(target)
    rows, figures = script("benchmarking.rows"), []
    settings = rows.Settings(tmp_path, raw, threads=1, data_name="data-bin")
    (row,) = (row for row in rows.ROWS if row.name == "beam5:syntax_transformer/transformer")
    for side in (row.ours, row.peer):
        decoding = script("benchmarking.turns").build_job(side, settings, tmp_path)
        decoding.run(decoding.choose_batches())
        figures.append(decoding.describe()["bleu"])
    assert 0 < figures[0] == figures[1]


def test_the_cache_holds_only_the_sentences_timed_and_changes_no_output(job):
    (cached, batches), (uncached, same) = (
        job("whole-bert:cached/uncached", side) for side in ("ours", "peer")
    )
    assert batches == same and len(batches) == 4
    sizes = [cached.dataset.dataset.src_sizes[batch].mean() for batch in batches]
    assert sizes == sorted(set(sizes))
    pieces = sum(cached.dataset.pieces.sizes[batch].sum() for batch in batches)
    assert len(cached.cache._states) == pieces
    models = [side.trainer.get_model() for side in (cached, uncached)]
    assert [model.encoder.bert.model.config.num_hidden_layers for model in models] == [2, 2]
    assert cached.trainer.get_num_updates() == uncached.trainer.get_num_updates() == 1
    models[0].load_state_dict(models[1].state_dict())
    models[0].encoder.bert.forward = None
    inputs = [side.collate(batches[0])["net_input"] for side in (cached, uncached)]
    outputs = [model.eval()(**net_input)[0] for model, net_input in zip(models, inputs)]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("activity", ["train-uncached", "fine-tune"])
def test_only_fine_tuning_trains_bert(job, activity):
    training, _ = job(f"{activity}:sgbc/bert_transformer", "ours")
    weights = training.trainer.get_model().encoder.bert.parameters()
    assert any(weight.grad is not None for weight in weights) == (activity == "fine-tune")


def test_both_preprocessors_write_the_same_pairs(job, tmp_path):
    sizes = []
    for side in ("ours", "peer"):
        preprocessing, _ = job("preprocess:trees/fairseq", side)
        data = tmp_path / side / "data"
        data.parent.mkdir()
        preprocessing.write(preprocessing.folder / "train", data)
        layers = (data_utils.load_indexed_dataset(f"{data}/train.de-en.{x}") for x in ("de", "en"))
        sizes.append([layer.sizes.tolist() for layer in layers])
        assert (data / "train.de-en.en.tree.bin").exists() == (side == "ours")
    assert sizes[0] == sizes[1] and len(sizes[0][0]) == 150


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rows training", "no row matches 'training'"),
        ("--rows '*/transformer'", "no row can run"),
        ("--fp16", "needs --device cuda"),
        ("--json no/such/file", "not a file in an existing folder"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(
    script, work, corpus, flags, message, monkeypatch
):
    monkeypatch.setattr("sys.argv", ["speed.py", *words(work, corpus, flags)])
    monkeypatch.setattr("sys.excepthook", sys.excepthook)
    with pytest.raises(script("speed").InputError, match=message):
        script("speed").main()
