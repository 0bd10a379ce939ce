"""Folders with any name and in any place, and results that are saved whole."""

import shutil
from unittest import mock

import pytest
from support.commands import export, lines, run
from support.small_corpus import write

import fairseq_syntax


@pytest.mark.parametrize("name", ["exp-2026-12-26T10:07", "${a} \\${b}", "a,b 模型", "x" * 250])
def test_any_name_that_the_file_system_takes(
    tree_data, tree_checkpoint, tree_model, tmp_path, name
):
    data = shutil.copytree(tree_data, tmp_path / "data" / name)
    model = fairseq_syntax.load(export(tree_checkpoint, data, tmp_path / name))
    assert model.translate("Der Mann.") == fairseq_syntax.load(tree_model).translate("Der Mann.")


def test_results_are_saved_before_they_are_printed_and_replace_an_earlier_runs(corpus, tmp_path):
    references, out = lines(corpus / "valid.en"), tmp_path / "out"
    systems = [write(tmp_path / f"s{n}", [line[n:] for line in references]) for n in (0, 9)]
    compare = "fairseq-syntax", "compare", *systems, "--ref", corpus / "valid.en", "--json -o", out
    run(*compare, "--source", corpus / "valid.de.conllu", "--figure-format svg")
    earlier = {path.name for path in out.iterdir()}
    (out / "results.json").unlink()
    write(out / "notes.txt", ["mine"])
    closed_pipe = mock.patch("builtins.print", side_effect=BrokenPipeError)
    with closed_pipe, pytest.raises(SystemExit, match=r"^141$"):
        run(*compare)
    now = {path.name for path in out.glob("[!.]*")}
    tables = {f"table-{name}.{kind}" for name in ("scores", "groups") for kind in ("tex", "csv")}
    assert now & earlier == {"results.json", "report.html", *tables} and "notes.txt" in now
