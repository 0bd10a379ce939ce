"""`fairseq-syntax doctor`, on this environment and on broken ones."""

import os
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
from support.commands import run, spawn

import fairseq_syntax
from fairseq_syntax import cli

PACKAGE = Path(fairseq_syntax.__file__).parent


def problems(capsys):
    with pytest.raises(SystemExit) as stop:
        cli.main(["doctor"])
    assert stop.value.code == 1
    return capsys.readouterr().out.partition("Problems\n")[2]


def pretend_versions(monkeypatch, **versions):
    real = metadata.version

    def version(package):
        if versions.get(package, "") is None:
            raise metadata.PackageNotFoundError(package)
        return versions.get(package) or real(package)

    monkeypatch.setattr(metadata, "version", version)


def test_it_shows_versions_repairs_and_the_user_dir():
    rows = [line.split(maxsplit=1) for line in run("fairseq-syntax", "doctor").splitlines()]
    for package in ("fairseq", "torch", "omegaconf", "hydra-core", "ufal.chu_liu_edmonds"):
        assert [package, metadata.version(package)] in rows
    report = "\n".join(" ".join(row) for row in rows)
    assert f"--user-dir\n{PACKAGE}\n" in report and report.endswith("Problems\nnone")
    assert ("start-up hook" in report) == (sys.version_info >= (3, 11))
    assert ("private torch kernel" in report) == (metadata.version("fairseq") == "0.12.2")
    assert run("fairseq-syntax", "doctor --user-dir") == f"{PACKAGE}\n"


def test_each_missing_package_comes_with_its_command(monkeypatch, capsys):
    pretend_versions(monkeypatch, fairseq=None, regex=None, stanza=None)
    assert problems(capsys) == (
        "  fairseq is missing: pip install --no-deps fairseq==0.12.2\n"
        "  regex is missing: pip install regex\n"
    )


def without_numpy(tensor):
    raise RuntimeError("Numpy is not available")


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (lambda m: pretend_versions(m, fairseq="0.10.2"), "must be 0.12.2 or 0.12.3: pip install"),
        (lambda m: m.setattr(torch.Tensor, "numpy", without_numpy), 'pip install "numpy<2"'),
        (lambda m: m.setitem(sys.modules, "transformers", os), "cannot build a BERT"),
        (lambda m: m.setitem(sys.modules, "fairseq.data.data_utils_fast", None), "--force"),
    ],
)
def test_a_broken_library_is_named(monkeypatch, capsys, damage, advice):
    damage(monkeypatch)
    assert advice in problems(capsys)


def test_it_runs_where_no_library_can_be_imported(tmp_path):
    for package in ("fairseq", "numpy", "regex", "sacrebleu", "tabulate", "torch"):
        (tmp_path / f"{package}.py").write_text("raise OSError('bad ELF header')")
    path = os.pathsep.join([str(tmp_path), str(PACKAGE.parent)])
    done = spawn("fairseq-syntax", "doctor", env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "torch cannot be imported (OSError('bad ELF header'))" in done.stdout
    assert str(PACKAGE) in done.stdout


@pytest.mark.skipif(sys.version_info < (3, 11), reason="fairseq needs no hook before Python 3.11")
def test_the_hooks_off_switch_works_and_is_named():
    done = spawn(
        "fairseq-syntax", "doctor", env=os.environ | {"FAIRSEQ_SYNTAX_NO_STARTUP_HOOK": "1"}
    )
    assert "mutable default" in done.stdout
    assert "unset FAIRSEQ_SYNTAX_NO_STARTUP_HOOK" in done.stdout
