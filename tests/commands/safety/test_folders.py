"""Folders with any name and in any place, and results that are saved whole."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
from fairseq.data.data_utils import load_indexed_dataset
from support.commands import export, lines, preprocess, run
from support.small_corpus import write

import fairseq_syntax


@pytest.mark.parametrize("name", ["exp-2026-12-26T10:07", "${a} \\${b}", "a,b 模型", "x" * 250])
def test_any_name_that_the_file_system_takes(
    tree_data, tree_checkpoint, tree_model, tmp_path, name
):
    data = shutil.copytree(tree_data, tmp_path / "data" / name)
    model = fairseq_syntax.load(export(tree_checkpoint, data, tmp_path / name))
    assert model.translate("Der Mann.") == fairseq_syntax.load(tree_model).translate("Der Mann.")


def test_a_folder_whose_parent_is_read_only(
    corpus, tree_data, tree_checkpoint, tmp_path, monkeypatch
):
    """Permissions do not bind root, so the refusal is made here."""
    data, model, mkdir, access = tmp_path / "data", tmp_path / "model", os.mkdir, os.access
    data.mkdir(), model.mkdir()

    def refusing(path, *mode):
        if Path(path).parent == tmp_path and not Path(path).exists():
            raise PermissionError(13, "Permission denied")
        mkdir(path, *mode)

    monkeypatch.setattr(os, "mkdir", refusing)
    monkeypatch.setattr(os, "access", lambda p, *a, **k: Path(p) != tmp_path and access(p, *a, **k))
    export(tree_checkpoint, preprocess(corpus, data, "--target-trees --vocab-size 300"), model)
    assert sorted(os.listdir(data)) == sorted(os.listdir(tree_data))
    assert fairseq_syntax.load(model).translate("Der Mann.").text


def test_results_are_saved_before_they_are_printed_and_replace_an_earlier_runs(corpus, tmp_path):
    references, out = lines(corpus / "valid.en"), tmp_path / "out"
    systems = [write(tmp_path / f"s{n}", [line[n:] for line in references]) for n in (0, 9)]
    compare = "fairseq-syntax", "compare", *systems, "--ref", corpus / "valid.en", "--json -o", out
    run(*compare, "--source", corpus / "valid.de.conllu", "--figure-format svg")
    earlier = {path.name for path in out.iterdir()}
    (out / "results.json").unlink()
    write(out / "notes.txt", ["mine"])
    with mock.patch("builtins.print", side_effect=BrokenPipeError), pytest.raises(SystemExit):
        run(*compare)
    now = {path.name for path in out.glob("[!.]*")}
    tables = {f"table-{name}.{kind}" for name in ("scores", "groups") for kind in ("tex", "csv")}
    assert now & earlier == {"results.json", "report.html", *tables} and "notes.txt" in now


def sentences(path):
    layer = load_indexed_dataset(str(path.with_suffix("")))
    return [layer[index].tolist() for index in range(len(layer))]


def test_a_layer_is_added_to_a_folder_of_ours(corpus, bert, tree_data, graph_data, tmp_path):
    data = shutil.copytree(tree_data, tmp_path / "data")
    preprocess(corpus, data, "--add-layers --source-graphs --bert", bert)
    for path in graph_data.glob("*.bin"):
        assert sentences(data / path.name) == sentences(path)
    with pytest.raises(SystemExit, match="is there already; pass --overwrite"):
        preprocess(corpus, data, "--add-layers --target-trees")
