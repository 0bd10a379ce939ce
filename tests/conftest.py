import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import REPOSITORY, preprocess, train
from tiny_bert import build_bert

import fairseq_syntax

fairseq_syntax.register()
# The tests run side by side, on tensors too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FAIRSEQ_SYNTAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FAIRSEQ_SYNTAX_DATA does not name a folder of real corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A folder of synthetic text, trees and dependencies."""
    folder = tmp_path_factory.mktemp("corpus")
    script = REPOSITORY / "examples/synthetic/generate.py"
    sizes = ["--train", "600", "--valid", "24", "--test", "12"]
    subprocess.run([sys.executable, script, folder, *sizes], check=True)
    return folder


@pytest.fixture(scope="session")
def tree_data(corpus, tmp_path_factory):
    return preprocess(corpus, tmp_path_factory.mktemp("trees"), "--target-trees --vocab-size 300")


@pytest.fixture(scope="session")
def tree_checkpoint(tree_data, tmp_path_factory):
    flags = "--arch seq2drnn_sync_small --criterion tree_cross_entropy --max-epoch 4"
    return train(tree_data, tmp_path_factory.mktemp("sync"), flags)


@pytest.fixture(scope="session")
def bert(corpus, tmp_path_factory):
    return build_bert(tmp_path_factory.mktemp("bert"), corpus / "train.de")


@pytest.fixture(scope="session")
def graph_data(corpus, bert, tmp_path_factory):
    flags = "--target-trees --source-graphs --vocab-size 300 --bert"
    return preprocess(corpus, tmp_path_factory.mktemp("graphs"), flags, bert)
