"""After a kill or a full disk nothing partial passes for whole, and a rerun puts all right."""

import itertools
import json
import os
import select
import shutil
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from support.accidents import FINISHED, KILLED, contents, fill_disk, kill
from support.commands import (
    SGB_SIZES,
    TAGGER,
    TRANSFORMER,
    export,
    generate,
    lines,
    run,
    train,
    weights,
)

from fairseq_syntax import InputError
from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.datasets import InMemoryDataset
from fairseq_syntax.data.folder import Metadata
from fairseq_syntax.data.state_cache import BertCache
from fairseq_syntax.io.staging import UNFINISHED, publish, recover, staging_folder
from fairseq_syntax.io.workers import map_in_order
from fairseq_syntax.models.pretrained.bert import build_bert
from fairseq_syntax.parsers.loading import BACK_ENDS
from fairseq_syntax.syntax.tree import Tree

NO_ROOM = "File too large; make room and repeat the command"


# Folders


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def test_a_folder_killed_at_any_step_is_old_or_new_or_refused(tmp_path):
    old = {"dict.de.txt": b"old", "z.bin": b"old", "outdated": b"old", "notes": b"mine"}
    new = {"dict.de.txt": b"new", "z.bin": b"new", "added": b"new"}
    done = new | {"notes": b"mine"}

    def replace(folder):
        with staging_folder(folder) as staged:
            publish(write(staged, new), folder, outdated=["outdated"])

    seen = []
    for step in itertools.count():
        folder = write(tmp_path / str(step) / "data", old)
        outcome = kill(partial(replace, folder), skip=step)
        files = {name: data for name, data in contents(folder).items() if name[0] != "."}
        is_whole = files in (old, done)
        assert is_whole or "dict.de.txt" not in files  # That much stops stock fairseq.
        if not is_whole:
            with pytest.raises(InputError, match="is incomplete"):
                Metadata.load(folder)
            assert kill(partial(recover, folder), UNFINISHED, skip=step % 2) == KILLED
        recover(folder)
        assert contents(folder) in (files if is_whole else done, done)
        assert list(folder.parent.iterdir()) == [folder]
        seen.append("partial" if not is_whole else "old" if files == old else "new")
        if outcome != KILLED:
            break
    assert outcome == FINISHED
    assert [state for state, _ in itertools.groupby(seen)] == ["old", "partial", "new"]


def test_a_second_run_on_one_folder_is_refused_and_does_no_harm(tmp_path):
    with staging_folder(tmp_path / "data") as staged:
        write(staged, {"a": b"first"})
        with pytest.raises(InputError, match="another run is writing"):
            recover(tmp_path / "data")
        publish(staged, tmp_path / "data")
    assert contents(tmp_path) == {"data": None, "data/a": b"first"}


@pytest.fixture(params=["fresh", "overwrite", "add-layers"])
def preprocessing(request, corpus, tmp_path):
    """A command, its folder as it is beforehand, and what the command should make of that."""

    def command(folder, flags):
        text = ["-s de -t en --whole-words --trainpref", corpus / "valid"]
        run("fairseq-syntax", "preprocess", *text, "--destdir", folder, flags)

    data, reference = tmp_path / "out/data", tmp_path / "reference"
    flags = "--target-trees --overwrite"
    if request.param != "fresh":
        command(data, "")
        shutil.copytree(data, reference)
    if request.param == "add-layers":
        flags += " --add-layers"
    command(reference, flags)
    return partial(command, data, flags), data, contents(reference)


def test_preprocess_on_a_full_disk_changes_nothing_and_a_killed_one_is_finished(preprocessing):
    command, data, expected = preprocessing
    before, around = contents(data), contents(data.parent)
    for file in ("work/train", ".tree.bin", ".idx", "phrases.en.txt", "staged/syntax.json"):
        outcome = fill_disk(command, file, after_bytes=9)
        assert outcome == f"SystemExit: error: cannot write {data}: {NO_ROOM}"
        assert contents(data.parent) == around
    assert kill(command, ".tree.bin", after_bytes=100) == KILLED
    assert {name: x for name, x in contents(data).items() if name[0] != "."} == before
    assert kill(command, ".unfinished/staged/tags.en.txt") == KILLED  # As it is moved.
    with pytest.raises(InputError, match=r"is incomplete|has no dictionaries"):
        generate(data, data / "any.pt")
    assert NO_ROOM in fill_disk(command, "work/train")
    assert contents(data) == expected
    command()
    assert contents(data) == expected and list(data.parent.iterdir()) == [data]


def test_workers_end_with_a_killed_run(tmp_path):
    def command():
        for _ in map_in_order(abs, range(9), workers=2):
            (tmp_path / "result").touch()

    reader, writer = os.pipe()  # It closes when the last process that inherited it has gone.
    assert kill(command, "result") == KILLED
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert select.select([pipe], [], [], 60)[0]


def test_preprocess_never_overwrites_a_model(corpus, v1):
    flags = ["preprocess -s de -t en --overwrite --trainpref", corpus / "valid", "--destdir"]
    with pytest.raises(SystemExit, match="holds an exported model"):
        run("fairseq-syntax", *flags, v1 / "sgbd")


def test_an_interrupted_export_leaves_no_model_and_a_rerun_finishes(v1, tmp_path):
    model = tmp_path / "model"
    command = partial(export, v1 / "seq2drnn_sync.pt", v1 / "data", model)
    assert kill(command, "model.pt") == KILLED
    with pytest.raises(SystemExit, match="is not a model folder"):
        run("fairseq-syntax", "translate", model, v1 / "test.de.conllu")
    outcome = fill_disk(command, "staged/model.pt", after_bytes=20_000)
    assert outcome == f"SystemExit: error: cannot write {model}: {NO_ROOM}"
    assert contents(tmp_path) == {"model": None}
    command()
    assert contents(model).keys() == contents(v1 / "seq2drnn_sync").keys()
    assert list(tmp_path.iterdir()) == [model]


def test_a_parsers_folder_is_copied_whole_or_the_export_fails(v1, tmp_path):
    parser = write(tmp_path / "own/de", {"pos.pt": bytes(99)}).parent
    flags = ["--data", v1 / "data", "-o", tmp_path / "model", "--parser stanza --parser-model"]
    command = partial(run, "fairseq-syntax", "export", v1 / "sgbd.pt", *flags, parser)
    command()
    assert contents(tmp_path / "model/parser") == contents(parser)
    shutil.rmtree(tmp_path / "model")
    assert fill_disk(command, "parser/de/pos.pt", after_bytes=9).endswith(f"model: {NO_ROOM}")
    assert list(tmp_path.iterdir()) == [parser]


def test_results_are_saved_before_they_are_printed(corpus, tmp_path):
    systems = corpus / "valid.en", corpus / "valid.de", "--names a b --ref", corpus / "valid.en"
    closed_pipe = mock.patch("builtins.print", side_effect=BrokenPipeError)
    with closed_pipe, pytest.raises(SystemExit, match=r"^141$"):
        run("fairseq-syntax", "compare", *systems, "--json -o", tmp_path)
    assert {"results.json", "report.html", "table-scores.csv"} <= contents(tmp_path).keys()


# parse


def load_constituents(settings, device):
    """This module is the back end."""
    return lambda batch: [Tree.flat(line.split()) for line in batch]


@pytest.fixture
def parsing(tmp_path, monkeypatch):
    """A command that replaces an earlier output, and saves its work twice on the way."""
    monkeypatch.setitem(BACK_ENDS, "flat", __name__)
    (tmp_path / "in").write_text("".join(f"line {number}\n" for number in range(20)))
    flags = "--kind constituents --lang en --parser flat --batch-size 1 --device cpu --overwrite"
    command = partial(
        run, "fairseq-syntax", "parse", tmp_path / "in", flags, "-o", tmp_path / "out"
    )
    command()
    assert len(lines(tmp_path / "out")) == 20
    return command, tmp_path / "out", contents(tmp_path)


def test_parse_killed_at_any_step_keeps_the_earlier_output_until_the_new_is_whole(parsing):
    command, out, expected = parsing
    for step in itertools.count():
        out.write_bytes(b"earlier")
        if (outcome := kill(command, skip=step)) != KILLED:
            break
        assert out.read_bytes() in (b"earlier", expected["out"])
        command()
        assert contents(out.parent) == expected
    assert outcome == FINISHED and step > 8


def test_parse_on_a_full_disk_says_so_and_keeps_its_work(parsing, capsys):
    command, out, expected = parsing
    out.write_bytes(b"earlier")
    for room in (0, len(expected["out"]) - 5):
        outcome = fill_disk(command, after_bytes=room)
        assert outcome == f"SystemExit: error: cannot write {out}: {NO_ROOM}"
        assert out.read_bytes() == b"earlier"
    command()
    assert "resuming after 16 of 20 lines" in capsys.readouterr().err
    assert contents(out.parent) == expected


# The BERT cache


@pytest.fixture
def caching(bert, tmp_path):
    tokenizer = BertTokenizer.from_pretrained(str(bert))

    def cache(sentences=([3, 9, 8, 7, 2], [3, 6, 2]), **changes):
        config = json.dumps(json.loads(tokenizer.config) | changes)
        model = build_bert(config, str(bert), 0, frozen=True)
        return BertCache(
            tmp_path, model, InMemoryDataset(map(torch.tensor, sentences)), tokenizer.spec
        )

    return cache


def test_an_interrupted_cache_is_made_again(caching, tmp_path):
    path = caching().path
    expected = contents(tmp_path)
    path.unlink()
    outcome = fill_disk(caching, ".npy", after_bytes=500)
    assert outcome == f"WriteError: cannot write {path}: {NO_ROOM}"
    assert not list(tmp_path.glob("*.npy*"))
    assert kill(caching, ".npy", after_bytes=500) == KILLED and not path.exists()
    caching()
    assert contents(tmp_path) == expected and len(expected) == 1


def test_a_cache_of_other_data_or_another_config_or_cut_short_is_noticed(caching):
    first, other = caching(), caching(([3, 9, 8, 7, 2], [3, 5, 2]))
    assert not np.allclose(first([1]), other([1]))
    with pytest.raises(InputError, match="another config"):
        caching(num_attention_heads=6, hidden_act="tanh")
    for size in (-4, 0):
        first.path.write_bytes(first.path.read_bytes()[:size])
        with pytest.raises(InputError, match="is damaged"):
            caching()


# Training

SCHEDULE = "--lr-scheduler inverse_sqrt --warmup-updates 3 --save-interval-updates 2 --max-update 4"
SGBD = f"--arch sgbd_small {SGB_SIZES} --optimizer grouped_adam"
TREE = "--arch seq2drnn_sync_small --criterion tree_cross_entropy"


def summary(checkpoint):
    """The weights, Adam's moments and rates, and the validation loss."""
    state = load_checkpoint_to_cpu(str(checkpoint))
    adam = state["last_optimizer_state"]
    return {
        "weights": weights(checkpoint),
        "moments": adam["state"],
        "rates": [group["lr"] for group in adam["param_groups"]],
        "loss": state["extra_state"]["val_loss"],
    }


@pytest.mark.skipif(
    torch.cuda.is_available(), reason="autograd's GPU threads do not survive a fork"
)
@pytest.mark.parametrize(
    "model",
    [TREE, SGBD, f"{SGBD} --freeze-bert", f"{TRANSFORMER} {TAGGER}"],
    ids=["tree", "sgbd", "frozen", "multi-task"],
)
def test_training_killed_as_it_saves_resumes_to_the_unbroken_result(graph_data, tmp_path, model):
    def command(name, *flags):
        cache = ["--bert-cache", tmp_path / name / "cache"] if "freeze" in model else []
        return train(graph_data, tmp_path / name, model, SCHEDULE, *cache, *flags)

    unbroken, broken, last = command("a"), partial(command, "b"), tmp_path / "b/checkpoint_last.pt"
    assert kill(broken, "checkpoint_1_4.pt.tmp", after_bytes=9_999) == KILLED
    earlier = last.read_bytes()
    if model == TREE:
        outcome = fill_disk(broken, "checkpoint_1_4.pt", after_bytes=9_999)
        assert outcome == f"WriteError: cannot write {last.parent}/checkpoint_1_4.pt: {NO_ROOM}"
        assert not list(last.parent.glob("*.tmp"))
        assert kill(broken, "checkpoint_last.pt", after_bytes=9_999) == KILLED  # As it is copied.
        assert last.read_bytes() == earlier
    torch.testing.assert_close(summary(broken()), summary(unbroken), rtol=0, atol=0)
    assert contents(last.parent).keys() == contents(unbroken.parent).keys()

    if model == SGBD:
        with pytest.raises(InputError, match="--freeze-bert has changed; pass --reset-optimizer"):
            broken("--freeze-bert")
        broken("--freeze-bert --reset-optimizer --max-update 1")
