import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from support import pipelines, released
from support.commands import (
    FROZEN,
    REPOSITORY,
    TAGGER,
    TAGGER_TRAINING,
    TRANSFORMER,
    export,
    lines,
    preprocess,
    run,
    train,
)
from support.tiny import parsers as tiny_parsers
from support.tiny.bert import build_bert

import fairseq_syntax

pytest.register_assert_rewrite("support.tiny.search")
fairseq_syntax.register()
# The tests run side by side, on tensors too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FAIRSEQ_SYNTAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FAIRSEQ_SYNTAX_DATA does not name a folder of real corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` is a folder that `fill(folder)` has filled, in whichever worker was first.

    All the tests share it, so one that changes it must take a copy.
    """
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "once"
    root.mkdir(exist_ok=True)

    def filled(name, fill):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)  # Another worker may have failed.
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return filled


@pytest.fixture(scope="session")
def corpus(once):
    """A folder of synthetic text, trees and dependencies."""
    script = [sys.executable, REPOSITORY / "examples/common/synthetic/generate.py"]
    sizes = ["--train", "600", "--valid", "24", "--test", "12"]
    return once("corpus", lambda folder: subprocess.run([*script, folder, *sizes], check=True))


@pytest.fixture(scope="session")
def sources(corpus):
    return lines(corpus / "test.de")


@pytest.fixture
def v1(tmp_path_factory):
    """A fresh copy of the files that the first release stored."""
    return released.unpack(tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="session")
def tree_data(corpus, once):
    flags = "--target-trees --vocab-size 300"
    return once("trees", lambda folder: preprocess(corpus, folder, flags))


@pytest.fixture(scope="session")
def tree_checkpoint(tree_data, once):
    flags = "--arch seq2drnn_sync_small --criterion tree_cross_entropy --max-epoch 4"
    return once("sync", lambda folder: train(tree_data, folder, flags)) / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def tree_model(tree_checkpoint, tree_data, once):
    """That checkpoint, exported."""
    return once("model", lambda folder: export(tree_checkpoint, tree_data, folder))


@pytest.fixture(scope="session")
def raw(corpus, once):
    return once("raw", lambda folder: pipelines.make_raw(corpus, folder))


@pytest.fixture(scope="session")
def pipeline(raw, once):
    """`pipeline(kind)` is a folder with a user's `data-bin`, and a copy with trees as `data`."""

    def fill(kind, folder):
        pipelines.make_data_bin(raw, folder, kind)
        data = shutil.copytree(folder / "data-bin", folder / "data")
        pipelines.add_trees(raw, data, pipelines.flags_of(kind, folder))

    return lambda kind: once(kind, lambda folder: fill(kind, folder))


@pytest.fixture(scope="session")
def tagger(pipeline, once):
    """A folder with a `host` that translates, a frozen `tagger` on it, and that one's `model`."""
    source = pipeline("iwslt")

    def fill(folder):
        sizes = "--encoder-embed-dim 32 --decoder-embed-dim 32 --max-update 150 --batch-size 16"
        flags = TRANSFORMER, sizes, "--task translation --dropout 0 --validate-interval 99"
        host = train(source / "data-bin", folder / "host", *flags)
        flags = FROZEN, host, TAGGER_TRAINING
        export(train(source / "data", folder / "tagger", *flags), source / "data", folder / "model")

    return once("tagger", fill)


@pytest.fixture(scope="session")
def backbone(tagger):
    return tagger / "host/checkpoint_last.pt"


@pytest.fixture(scope="session")
def teaching_data(corpus, once):
    """Parses of both sides, but none of the test set's source."""

    def fill(folder):
        shutil.copytree(corpus, folder / "text", ignore=shutil.ignore_patterns("test.*.conllu"))
        flags = "--target-trees --source-dependencies --vocab-size 120"
        preprocess(folder / "text", folder / "data", flags)

    return once("teaching", fill) / "data"


@pytest.fixture(scope="session")
def taught(teaching_data, once):
    """A checkpoint of an unfrozen `syntax_transformer`."""
    sizes = "--encoder-embed-dim 32 --decoder-embed-dim 32 --max-update 40 --batch-size 16"
    flags = TRANSFORMER, TAGGER, sizes, "--dropout 0 --disable-validation --optimizer grouped_adam"
    folder = once("taught", lambda folder: train(teaching_data, folder, *flags))
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="session")
def bert(corpus, once):
    return once("bert", lambda folder: build_bert(folder, corpus / "train.de"))


@pytest.fixture(scope="session")
def graph_data(corpus, bert, once):
    flags = "--target-trees --source-graphs --vocab-size 300 --bert"
    return once("graphs", lambda folder: preprocess(corpus, folder, flags, bert))


@pytest.fixture(scope="session")
def parser_data(corpus, bert, once):
    """A treebank whose three splits are alike."""
    splits = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", corpus / "valid")]
    flags = "preprocess --treebank -s en --vocab-size 100 --bert", bert, *splits
    return once("parser_data", lambda folder: run("fairseq-syntax", *flags, "--destdir", folder))


@pytest.fixture(scope="session")
def stanza_models(once):
    """A folder with a dependency parser and a constituency parser."""
    pytest.importorskip("stanza")

    def fill(folder):
        tiny_parsers.build_stanza_dependency_model(folder)
        tiny_parsers.add_stanza_constituency_model(folder)

    return once("stanza", fill)
