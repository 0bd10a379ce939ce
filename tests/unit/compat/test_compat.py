"""Our repairs to fairseq, and what they must leave alone."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import nltk
import pytest
import torch
from fairseq import models, utils
from fairseq.ngram_repeat_block import NGramRepeatBlock
from support import stock_run
from support.commands import TRANSFORMER, build

import fairseq_syntax
from fairseq_syntax import InputError

PACKAGE = Path(fairseq_syntax.__file__).parent


def import_user_dir(path):
    utils.import_user_module(Namespace(user_dir=str(path)))


def test_stock_models_get_the_same_weights_and_translations_without_us(tree_data, tmp_path):
    pickles = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    argv = [sys.executable, stock_run.__file__, tree_data, tmp_path]
    done = subprocess.run(argv, capture_output=True, text=True, env=pickles)
    assert done.returncode == 0, done.stderr
    with_us = stock_run.train_and_decode(tree_data, tmp_path / "ours", "--user-dir", PACKAGE)
    for arch, (weights, output) in torch.load(tmp_path / "results.pt").items():
        torch.testing.assert_close(with_us[arch][0], weights, rtol=0, atol=0)
        assert with_us[arch][1] == output and len(output) == 24


@pytest.mark.parametrize("has_copies", [True, False], ids=["from 0.12.2", "from 0.12.3"])
def test_a_transformer_saved_by_either_fairseq_loads(tree_data, has_copies):
    (_, old), (_, new) = (build(tree_data, TRANSFORMER) for _ in range(2))
    layer = "encoder.layers.0"
    parts = ("in_proj", "out_proj", "fc1", "fc2")
    copies = {f"{layer}.{p}_{kind}": torch.zeros(1) for p in parts for kind in ("weight", "bias")}
    saved = {name: weight for name, weight in old.state_dict().items() if name not in copies}
    new.load_state_dict(saved | copies if has_copies else saved)
    source = torch.tensor([[4, 5, 6, 2]])
    states = [model.eval().encoder(source)["encoder_out"][0] for model in (old, new)]
    assert torch.equal(*states)


@pytest.mark.parametrize(
    "spelling",
    [
        "{absolute}/",
        "{absolute}/cli/..",
        "{relative}",
        "fairseq_syntax",
        "link",
        "a/fairseq_syntax",
    ],
)
def test_the_imported_package_is_a_user_dir_under_any_spelling(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    Path("a").mkdir()
    for link in ("link", "a/fairseq_syntax"):
        Path(link).symlink_to(PACKAGE)
    before = set(sys.modules)
    import_user_dir(spelling.format(absolute=PACKAGE, relative=os.path.relpath(PACKAGE)))
    assert set(sys.modules) == before


def test_a_second_copy_is_refused_with_both_paths(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "fairseq_syntax")
    with pytest.raises(InputError, match=f"{copy} is a second copy of {PACKAGE}"):
        import_user_dir(copy)


def test_a_link_under_another_name_is_refused_where_fairseq_imports_it(tmp_path, monkeypatch):
    (tmp_path / "renamed").symlink_to(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="must be a folder named fairseq_syntax, not renamed"):
        __import__("renamed")


def test_other_user_dirs_are_still_imported_or_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(FileNotFoundError):
        import_user_dir(tmp_path / "other_plugin")
    (tmp_path / "other_plugin").mkdir()
    (tmp_path / "other_plugin/__init__.py").touch()
    import_user_dir(tmp_path / "other_plugin")
    assert sys.modules.pop("other_plugin")


def list_models(rank, folder):
    """A spawned worker: it has imported this file, and now reads --user-dir as fairseq's do."""
    import_user_dir(folder / "fairseq_syntax")
    for nested in ("models", "tasks"):
        import_user_dir(PACKAGE / nested)
    ours = {name for name, m in models.MODEL_REGISTRY.items() if "fairseq_syntax" in m.__module__}
    (folder / "models.txt").write_text(" ".join(ours))


def test_a_spawned_worker_registers_each_model_once_under_our_own_names(tmp_path):
    (tmp_path / "fairseq_syntax").symlink_to(PACKAGE)
    torch.multiprocessing.spawn(list_models, args=(tmp_path,), nprocs=1)
    presets = """seq2drnn seq2drnn_sync seq2drnn_transformer sgb_seq2drnn seq2drnn_parser
        bert_parser bert_transformer sgbc sgbd"""
    expected = {name + size for name in presets.split() for size in ("", "_small")}
    assert expected <= set((tmp_path / "models.txt").read_text().split())


@pytest.mark.parametrize("size", [1, 2, 3])
def test_fairseqs_search_bans_just_the_words_that_would_repeat_an_ngram(size):
    fairseq_syntax.register()
    torch.manual_seed(0)
    block, words = NGramRepeatBlock(size, use_extension=False), torch.randint(4, 7, (6, 9))
    for step in range(10):
        tokens = torch.ones(6, 12, dtype=torch.long)  # As in a search: </s>, words, padding.
        tokens[:, 0], tokens[:, 1 : step + 1] = 2, words[:, :step]
        banned = block(tokens, torch.zeros(6, 7), 2, 3, step).isneginf()
        for said, found in zip(words[:, :step].tolist(), banned.tolist()):
            seen = {*nltk.ngrams(said, size)}
            assert found == [(*said, word)[-size:] in seen for word in range(7)]
