"""The news recipe, and the experiment machinery that it shares with Multi30k's."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from sacrebleu import utils
from support.commands import REPOSITORY, column, lines
from support.small_corpus import write

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint

NEWS, TEACHER = (REPOSITORY / "examples" / x for x in ("news/run.sh", "multi30k/teacher.sh"))
TINY = [f"--{side}coder-{size}" for side in ("en", "de") for size in ("embed-dim=8", "layers=1")]
SETTINGS = ("BATCH", "EPOCHS", "SEEDS", "SYSTEMS", "SPLIT", "NAME", "PAIRS", "PARSES", "PUD")


def recipe(script, *args, **settings):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    inherited = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    environment = inherited | {"PATH": path} | settings
    return subprocess.run([script, *args], env=environment, capture_output=True, encoding="utf-8")


@pytest.fixture
def news(corpus, tmp_path):
    """Text and parses in separate folders, whose names have spaces."""
    for folder, endings in (("raw text", ("de", "en")), ("ready parses", ("de.conllu", "en.tree"))):
        (tmp_path / folder / "de-en").mkdir(parents=True)
        for name in ("train", "valid", "test"):
            for ending in endings:
                (tmp_path / folder / f"de-en/{name}.{ending}").symlink_to(corpus / f"test.{ending}")
    return tmp_path / "raw text"


def test_a_run_takes_its_settings_and_is_not_repeated(news, tmp_path):
    arguments, out = (NEWS, news, tmp_path / "my runs", "teacher", *TINY), "teacher/control/7"
    settings = {"SYSTEMS": "control", "SEEDS": "7", "EPOCHS": "2", "TRAIN_control": "--lr 0.25"}
    settings |= {"PARSES": str(tmp_path / "ready parses"), "DECODE_control": "--max-len-a 0"}
    settings |= {"BATCH": "5"}  # Three batches of the 12 pairs.
    out, done = tmp_path / "my runs" / out, recipe(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    state = read_checkpoint(out / "checkpoint_last.pt")
    cfg, updates = state["cfg"], state["optimizer_history"][-1]["num_updates"]
    assert (cfg.common.seed, cfg.optimization.lr, cfg.model.syntax_control) == (7, [0.25], True)
    assert updates == cfg.lr_scheduler.total_num_update == 6 and cfg.model.taught_relations
    assert len(column((out / "test.log").read_text("utf-8"), "D")) == 12

    times = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    assert recipe(*arguments, **settings).returncode == 0
    longer = recipe(*arguments, **settings | {"EPOCHS": "3"})
    assert longer.returncode == 2 and "was begun with other settings" in longer.stderr
    assert times == {path: path.stat().st_mtime_ns for path in out.iterdir()}


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("forest", {}, "unknown table forest"),
        ("graphs-ru", {}, "ru-en/train.ru; see"),
        ("graphs", {}, "en_pud-ud-test.conllu; set PUD"),
        ("trees", {"EPOCHS": "0"}, "EPOCHS must be"),
        ("trees", {"BATCH": "all"}, "BATCH must be"),
        ("trees", {"SEEDS": "1,2"}, "SEEDS must be"),
        ("trees", {"SPLIT": "dev"}, "SPLIT must be"),
    ],
)
def test_a_mistake_is_named(news, tmp_path, table, settings, message):
    done = recipe(NEWS, news, tmp_path / "runs", table, **settings)
    assert done.returncode == 2 and message in done.stderr


def test_multi30k_is_cut_to_its_first_pairs(corpus, tmp_path):
    for path in corpus.iterdir():
        (tmp_path / path.name.replace("test", "test2016")).symlink_to(path)
    done = recipe(TEACHER, tmp_path, tmp_path / "runs", PAIRS="50", SYSTEMS="lstm")
    assert "teacher-50 has stock taught control, not lstm" in done.stderr
    assert (tmp_path / "runs/data/teacher-50/train.de-en.de.graph.idx").exists()
    assert lines(tmp_path / "runs/text/teacher-50/train.en") == lines(corpus / "train.en")[:50]
    assert "has fewer than 5000 pairs" in recipe(TEACHER, tmp_path, tmp_path / "runs").stderr


def test_the_corpus_pools_both_directions_and_keeps_the_test_set_out(tmp_path, monkeypatch):
    sets = {
        ("wmt16", "de-en"): [("Test eins", "Test one")],
        ("wmt15", "de-en"): [("Probe", "Trial")],
        ("wmt16", "en-de"): [("Test one", "Prüfung eins"), ("A  cat", "Eine\tKatze")],
        ("wmt08", "de-en"): [("Hund", "Dog"), ("", ""), ("Ja", "Yes, it is indeed so")],
        ("wmt08", "en-de"): [("Dog", "Hund")],
    }

    def file(side, *place):
        return write(tmp_path / f"side{side}", [pair[side] for pair in sets.get(place, [("", "")])])

    monkeypatch.setattr(utils, "get_source_file", lambda *place: file(0, *place))
    monkeypatch.setattr(utils, "get_reference_files", lambda *place: [file(1, *place)])
    monkeypatch.setattr(sys, "argv", ["download.py", str(tmp_path / "corpus"), "de"])
    runpy.run_path(str(REPOSITORY / "examples/translation/news/download.py"), run_name="__main__")
    assert {path.name: lines(path) for path in (tmp_path / "corpus/de-en").iterdir()} == {
        **{"train.de": ["Hund", "Eine Katze"], "train.en": ["Dog", "A cat"]},
        **{"valid.de": ["Probe"], "valid.en": ["Trial"]},
        **{"test.de": ["Test eins"], "test.en": ["Test one"]},
    }
