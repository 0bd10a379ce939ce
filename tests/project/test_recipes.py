"""The recipes in examples/."""

import re
import runpy
import subprocess
import sys

import pytest
from sacrebleu import utils
from support.commands import REPOSITORY, lines
from support.small_corpus import write


@pytest.mark.parametrize(
    "script", sorted(REPOSITORY.glob("examples/**/*.sh")), ids=lambda x: x.name
)
def test_a_script_says_how_to_use_it_and_finds_the_plugin(script):
    done = subprocess.run([script], capture_output=True, encoding="utf-8")
    assert done.returncode and f"usage: {script.name} " in done.stderr
    for path in re.findall(r'\$\(dirname "\$0"\)/([^"]+)', script.read_text("utf-8")):
        assert (script.parent / path).exists()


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
