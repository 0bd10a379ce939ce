"""`translate`, as a command and in Python: its options, its batches, and input from a pipe."""

import json
import math
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support.commands import column, generate, translate
from support.small_corpus import write

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.hub.requests import Request
from fairseq_syntax.io.streaming import as_they_come
from fairseq_syntax.tasks.decoding import raw_input


def test_a_line_on_an_open_pipe_is_answered(tree_model, model, sources):
    command = [Path(sys.executable).with_name("fairseq-syntax"), "translate", tree_model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            for line in (sources[0], "", sources[1]):
                print(line, file=process.stdin, flush=True)
                assert process.stdout.readline() == f"{model.translate(line).text}\n"
        finally:
            watchdog.cancel()
    assert process.returncode == 0


def test_waiting_lines_are_batched_and_an_error_comes_after_them():
    def records():
        yield from range(25)
        raise InputError("line 26")

    batches = []
    with pytest.raises(InputError, match="line 26"):
        batches.extend(as_they_come(records(), 10))
    assert [n for batch in batches for n in batch] == [*range(25)] and max(map(len, batches)) == 10


def test_batches_shrink_with_the_beam_unless_their_size_is_given(model):
    narrow, wide = (Request.of(model.task, {"beam": beam}, 0) for beam in (5, 50))
    assert narrow.batch_size // 10 == wide.batch_size and narrow.max_tokens > 9 * wide.max_tokens
    assert Request.of(model.task, {"beam": 50, "batch_size": 77}, 0).batch_size == 77


def test_flags_set_the_batches_and_change_no_translation(model, sources, monkeypatch):
    search = {"beam": 1, "max_len_b": 20}
    expected = [result.text for result in model.translate(sources, **search)]
    sizes, step = [], model.task.inference_step

    def watched(generator, models, sample, **options):
        sizes.append(sample["net_input"]["src_tokens"].shape)
        return step(generator, models, sample, **options)

    monkeypatch.setattr(model.task, "inference_step", watched)
    for options in ({"batch_size": 5}, {"max_tokens": 40}, {"max_tokens": 1}):
        sizes.clear()
        assert [r.text for r in model.translate(sources, **search, **options)] == expected
        limit = options.get("max_tokens", math.inf)
        assert len(sizes) > 2 and all(rows == 1 or rows * n <= limit for rows, n in sizes)


@pytest.mark.parametrize(
    "options",
    [{"tree_beam": 1}, {"lenpen": -1}, {"min_len": 25}, {"max_tree_depth": 2}, {"temperature": 3}],
    ids=str,
)
def test_an_option_works_by_every_route(
    corpus, tree_data, tree_checkpoint, tree_model, model, sources, options
):
    options = options | {"max_len_b": 26, "beam": 2}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    results = model.translate(sources, **options)
    printed, _ = translate(tree_model, corpus / "test.de", flags)
    assert [result.text for result in results] == printed.splitlines()
    assert printed.splitlines() == column(generate(tree_data, tree_checkpoint, flags), "D")
    assert results != model.translate(sources, max_len_b=26, beam=2)


def test_values_work_as_they_were_meant(model, sources):
    assert model.translate(iter(sources[:2])) == model.translate(sources[:2])
    best = model.translate(sources[0])
    assert model.translate(sources[1], template=best.tree).tree == best.tree
    assert model.translate(sources[:2], prefix=[None, "A"])[1].text.startswith("A")


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        ("Ja", {"beam": "5"}, "--beam must be a whole number"),
        ("Ja", {"beam": 0}, "--beam must be above 0"),
        ("Ja", {"lenpen": math.nan}, "--lenpen must be a finite number"),
        ("Ja", {"temperature": 0}, "--temperature must be above 0"),
        ("Ja", {"batch_size": -1}, "batch_size"),
        ("Ja", {"beem": 2}, "no option 'beem'"),
        ("Ja", {"prefix_size": 2}, "fairseq's own commands only"),
        ("Ja", {"template": 7}, "template"),
        (["Ja", None], {}, r"sentences\[1\]"),
        (b"Ja", {}, "sentences"),
        (None, {}, "sentences"),
    ],
)
def test_any_other_value_is_an_input_error(model, sentences, options, message):
    with pytest.raises(InputError, match=message):
        model.translate(sentences, **options)


def test_fairseqs_commands_check_the_same_values(tree_data, tree_checkpoint, backbone, pipeline):
    stock = pipeline("iwslt") / "data", backbone
    for files in ((tree_data, tree_checkpoint), stock):
        with pytest.raises(InputError, match="--lenpen must be a finite number"):
            generate(*files, "--lenpen nan")


def test_a_given_word_is_never_split_across_phrases(model, sources):
    text = "The bookletkeeper doesn't outsleep thegardens."
    for result in model.translate(sources, translation=text):
        assert {"bookletkeeper", "outsleep", "thegardens"} <= {*result.tree.words}


def test_a_candidate_has_the_sources_limit_and_an_empty_source_gives_no_score(
    tree_model, model, tmp_path
):
    with pytest.raises(InputError, match="the limit is"):
        model.translate("Ja", translation="e" * 30_000)
    files = write(tmp_path / "de", [""]), "--translations", write(tmp_path / "en", ["A dog."])
    output, status = translate(tree_model, *files, "--format json")
    assert json.loads(output)["score"] is None and "empty" in json.loads(output)["problem"]
    assert status == 3


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_the_parser_runs_where_the_model_does(v1, monkeypatch, device):
    inputs = fairseq_syntax.load(v1 / "sgbd", "stanza").task.raw_input
    weight = SimpleNamespace(device=torch.device(device), is_cuda=device != "cpu")
    monkeypatch.setattr(inputs.models, "parameters", lambda: iter([weight]))
    monkeypatch.setattr(raw_input, "load_dependency_parser", lambda _, chosen: chosen)
    assert inputs.parse == device
