"""The script that writes the synthetic corpus. `preprocess` holds its parses to its text."""

import os
import subprocess
import sys

import pytest
from support.accidents import contents
from support.commands import REPOSITORY, lines
from support.tiny.random_graphs import ud_errors

SIZES = {"train": 600, "valid": 24, "test": 12}  # Those of the `corpus` fixture.


def generate(folder, *options, **environment):
    script = REPOSITORY / "examples/common/synthetic/generate.py"
    sizes = [f"--{split}={size}" for split, size in SIZES.items()]
    argv = [sys.executable, script, folder, *sizes, *options]
    return subprocess.run(argv, env=os.environ | environment, capture_output=True, text=True)


def test_the_splits_have_their_sizes_no_repeats_and_valid_parses(corpus):
    german = {split: lines(corpus / f"{split}.de") for split in SIZES}
    assert {split: len(text) for split, text in german.items()} == SIZES
    assert len(set().union(*german.values())) == sum(SIZES.values())
    assert not ud_errors(corpus / "valid.de.conllu")


def test_the_seed_and_not_the_locale_decides_the_bytes(corpus, tmp_path):
    generate(tmp_path / "a/same", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert contents(tmp_path / "a/same") == contents(corpus)
    generate(tmp_path, "--seed=2")
    assert lines(tmp_path / "train.de") != lines(corpus / "train.de")


def test_training_size_leaves_the_other_splits_alone(corpus, tmp_path):
    generate(tmp_path, "--train=0")
    assert (tmp_path / "train.de").read_bytes() == b""
    for name in ("valid.de", "test.de"):
        assert lines(tmp_path / name) == lines(corpus / name)


@pytest.mark.parametrize(
    ("option", "message"),
    [("--train=1000000000000", "the limit is"), ("--test=-1", "expected a whole number")],
)
def test_impossible_sizes_end_with_a_message(tmp_path, option, message):
    result = generate(tmp_path / "corpus", option)
    assert result.returncode != 0
    assert message in result.stderr
    assert not (tmp_path / "corpus").exists()
