"""Whole experiments. Their commands are the real ones, run in this process to save the imports."""

import json
import logging
import re
import shlex
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest
from fairseq.logging import progress_bar
from support.commands import lines, run

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.io.writing import claim

TINY = "--max-epoch 2 --vocab-size 120 --seeds 1 --batch-size 16"
TREES = "--systems seq2drnn_attn --lr 1e-5 0.02"


@contextmanager
def in_process(succeeds=lambda log: True):
    """Yields the logs of the jobs that were run. `succeeds` is asked as each one ends."""
    logs = []

    def start(job, slot):
        logs.append(job.log)
        job.log.parent.mkdir(parents=True, exist_ok=True)
        command, _, output = job.command.partition(" > ")
        handler = logging.FileHandler(job.log)
        logger = mock.patch.multiple(progress_bar.logger, handlers=[handler], level=logging.INFO)
        with logger, mock.patch("sys.exit") as stop:
            progress_bar.logger._cache.clear()
            printed = run(*command.split(" ", 1), "--max-len-a 0" if output else "")
        handler.close()
        assert stop.call_args in (None, mock.call(3))
        with Path(shlex.split(output)[0] if output else job.log).open("w" if output else "a") as f:
            f.write(printed)
        if succeeds(job.log):
            job.log.with_suffix(".done").touch()
        return mock.Mock()

    with mock.patch("fairseq_syntax.experiment.jobs.on_this_machine", lambda slots: start):
        yield logs


def experiment(text, output, *flags):
    files = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", text / name)]
    return run("fairseq-syntax", "experiment -s de -t en", *files, "-o", output, TINY, *flags)


def read(path):
    return json.loads(path.read_bytes())


@pytest.fixture
def text(corpus, tmp_path):
    """The first 33 training pairs, and 3 of each other split."""
    (folder := tmp_path / "my text").mkdir()
    for path in corpus.glob("*.*"):
        end, size = "\n\n" if path.suffix == ".conllu" else "\n", 33 if "train" in path.name else 3
        records = path.read_text(encoding="utf-8").split(end)[:size]
        (folder / path.name).write_text(end.join(records) + end, encoding="utf-8")
    return folder


def test_a_stopped_experiment_resumes_to_the_results_of_an_unbroken_one(text, tmp_path):
    for name in ("train.en", "train.en.tree"):  # The pair is dropped, so two batches are left.
        (text / name).write_text("\n".join(["", *lines(text / name)[1:], ""]), encoding="utf-8")
    whole, broken = tmp_path / "a run", tmp_path / "b run"
    with in_process() as logs:
        printed = experiment(text, whole, TREES)
    answer = printed.partition(f"\n# {text}/test\n")[2]
    assert answer.startswith("Against lstm") and "seq2drnn_attn: This output is" in answer
    recorded = lines(whole / "commands.sh")
    assert len([x for x in recorded if x.startswith("fairseq-")]) == len(logs) == len({*logs})
    choices = read(whole / "choices.json")
    assert [*choices] == ["lstm", "seq2drnn_attn", "seq2drnn_attn_control"]
    for name, choice in choices.items():
        losses, scores = choice["validation_loss_by_lr"], choice["validation_bleu_by_lenpen"]
        assert choice["lr"] == "0.02" and len(losses) == (0 if "control" in name else 2)
        assert len(scores) == 3 and scores[choice["decoding"].split()[-1]] == max(scores.values())
        state = read_checkpoint(whole / "runs" / name / "lr-0.02/seed-1/checkpoint_last.pt")
        updates = state["optimizer_history"][-1]["num_updates"]
        assert updates == state["cfg"].lr_scheduler.total_num_update == 4
    assert state["cfg"].model.syntax_control and (whole / "report.html").exists()

    stops = ["preprocess", "train", "valid", "test", "compare"]

    def stop(log):
        if stops and log.name.startswith(stops[0]):
            del stops[0]
            raise KeyboardInterrupt
        return True

    with in_process(stop) as again:
        for _ in range(6):
            with suppress(SystemExit):
                experiment(text, broken, TREES)
    assert len(again) == len(logs) + 5
    for name in ("results.json", "choices.json"):
        assert read(broken / name) == read(whole / name)

    for flags, message in [
        ("--max-epoch 3", "--max-epoch has changed .* from 2 to 3"),
        ("--lr 0.02", "add 1e-05 to --lr"),
        ("-- --dropout 0", "the flags after -- has changed"),
        ("--systems seq2drnn_transformer", "the baseline of --systems has changed"),
        (f"--testpref '{text}/valid'", "the file for test.de has changed"),
    ]:
        with pytest.raises(SystemExit, match=message):
            experiment(text, whole, TREES, flags)
    with (whole / ".lock").open("ab") as lock, pytest.raises(SystemExit, match="another run"):
        claim(lock, whole)
        experiment(text, whole, TREES)
    planned = experiment(text, whole, TREES, "--seeds 1 2 --dry-run")
    assert re.findall(r"--lr (\S+) .* --seed 2", planned) == ["0.02"] * 3
    assert lines(whole / "commands.sh") == recorded


def test_graphs_are_parsed_alike_and_a_failed_run_stops_no_other(
    text, bert, stanza_models, tmp_path
):
    for path in text.glob("*.conllu"):
        path.unlink()
    parser = "--lang de --kind dependencies --parser stanza --parser-model", stanza_models
    run("fairseq-syntax", "parse", text / "valid.de", "-o", text / "valid.de.conllu", *parser)
    before, out = sorted(text.iterdir()), tmp_path / "out"
    flags = "--systems sgbc sgbd --bert", bert, f"--testpref '{text}/test,{text}/valid'"
    extra = "-- --bert-layers 1 --decoder-layers 1"
    with pytest.raises(SystemExit, match="parsed alike"):
        experiment(text, out, *flags, "--source-parser spacy", extra)
    with pytest.raises(SystemExit, match="--graph-fusion cannot"):  # The baseline would take it.
        experiment(text, out, *flags, extra, "--graph-fusion dual")
    with in_process(lambda log: "sgbc" not in log.parts), pytest.raises(SystemExit) as failure:
        experiment(text, out, *flags, extra)
    assert f"{out}/runs/sgbc/lr-0.004/seed-1/train.log: " in failure.value.code
    for folder in (out, out / "test1"):
        assert [*read(folder / "results.json")["systems"]] == ["sgbd", "sgbc_control"]
    with pytest.raises(SystemExit, match=r"add 0\.004 to --lr"):
        experiment(text, out, *flags, "--lr 0.002", extra)
    assert sorted(text.iterdir()) == before and len([*(out / "cache").iterdir()]) == 2
    assert "stanza" in lines(out / "text/train.de.conllu")[0]
    assert lines(out / "text/test1.en") == lines(text / "valid.en")


def test_a_transformer_learns_dependencies_in_the_other_direction(text, tmp_path):
    flags = "-s en -t de --systems syntax_transformer -- --encoder-layers 1 --decoder-layers 1"
    with in_process():
        experiment(text, tmp_path / "out", flags)
    assert read(tmp_path / "out/data/syntax.json")["headed"]
    (parses,) = tmp_path.glob("out/runs/*/*/*/test-*.conllu")
    assert "\troot\t" in parses.read_text("utf-8") and (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize("size", ["small", "base"])
@pytest.mark.parametrize(
    "systems", ["seq2drnn seq2drnn_sync", "seq2drnn_transformer syntax_transformer"]
)
def test_a_dry_run_lists_the_jobs_seed_by_seed(text, tmp_path, systems, size):
    flags = f"--systems {systems} --size {size} --seeds 7 3 --dry-run -- --cpu-bf16"
    printed = experiment(text, tmp_path / "out", flags)
    assert re.findall(r"--seed (\d) .* --cpu-bf16\n", printed) == [*"77773333"]
    assert printed.count("--gen-subset valid") == 4 * 3 and not (tmp_path / "out").exists()
    assert ("--source-dependencies" in printed) == ("transformer" in systems)


def test_the_lstm_s_output_follows_the_width_of_its_embeddings(text, tmp_path):
    printed = experiment(text, tmp_path, TREES, "--dry-run -- --decoder-embed-dim=64")
    assert {*re.findall(r"--decoder-out-embed-dim (\d+)", printed)} == {"64"}


def test_a_cut_off_translation_fails_no_job(text, tmp_path):
    printed = experiment(text, tmp_path, TREES, "--dry-run")
    command = next(x for x in printed.splitlines() if x.startswith("fairseq-generate"))
    (tmp_path / "runs/lstm/lr-BEST/seed-1").mkdir(parents=True)
    scripts = (f"fairseq-generate() {{ return {status}; }}; {command}" for status in (0, 1, 3))
    assert [subprocess.call(["bash", "-c", script]) for script in scripts] == [0, 1, 0]


def test_a_parser_without_constituents_gives_dependencies(text, tmp_path):
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("parser").add_label("dep")
    nlp.initialize()
    nlp.to_disk(tmp_path / "spacy")
    for path in text.glob("*.tree"):
        path.unlink()
    printed = experiment(text, tmp_path, TREES, "--dry-run --target-parser", tmp_path / "spacy")
    assert printed.count("--kind dependencies") == 2 and "--target-dependencies" in printed


@pytest.mark.parametrize(
    ("flags", "damage", "message"),
    [
        ("--systems sgbc", {}, "--bert is needed"),
        ("--systems sgbc --bert no/such", {}, "cannot load the BERT"),
        ("--systems seq2drnn syntax_transformer", {}, "must share a baseline"),
        ("--systems lstm", {}, "needs a model to compare"),
        ("-- --droput 0", {}, "for lstm: unrecognized arguments: --droput"),
        ("-- --max-tokens 99", {}, "--max-tokens cannot come after --"),
        ("-- --seed 1", {}, "--seed cannot come after --"),
        ("-- --valid-subset test", {}, "--valid-subset cannot come after --"),
        ("", {"test.en": None}, "there is no file .*test.en"),
        ("", {"valid.en": "One line\n"}, "has 3 lines, but .*valid.en has 1"),
        ("", {"valid.en.tree": "(S (X a))\n"}, "valid.en.tree has 1 trees"),
        ("", {"valid.en.tree": None}, "give --target-parser the parser that made .*train.en.tree"),
        ("--target-parser no/such --target-dependencies", {}, "no such folder"),
        ("", {"commands.sh": "mine"}, "commands.sh is not an experiment's"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(text, flags, damage, message):
    for name, content in damage.items():
        (text / name).write_text(content) if content else (text / name).unlink()
    before = sorted(text.iterdir())
    with pytest.raises(SystemExit, match=message):
        experiment(text, text, TREES, flags)
    assert sorted(text.iterdir()) == before
