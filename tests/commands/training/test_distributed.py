"""Training on two processes, sharded data and sharded generation, through the real commands.

torchrun starts this file as a script, so that all the runs share one start-up.
"""

import itertools
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.models import distributed_fairseq_model
from support.commands import (
    SGB_SIZES,
    TAGGER,
    TRANSFORMER,
    column,
    generate,
    lines,
    run,
    spawn,
    train,
    weights,
)
from support.pipelines import add_trees, flags_of, write
from torch.nn.parallel import DistributedDataParallel

from fairseq_syntax import InputError

SIZES = "".join(f" --{s}coder-{d} 12" for s in ("en", "de") for d in ("embed-dim", "hidden-size"))
FAMILIES = {
    "tree": f"--arch seq2drnn_attn {SIZES} --criterion tree_cross_entropy",
    "graph": f"--arch sgbd_small {SGB_SIZES} --gat-edge-labels on",
    "tagger": f"{TRANSFORMER} {TAGGER} --tagger-dropout 0 --max-update 0",
}
BACKENDS = ["legacy_ddp", "pytorch_ddp"]
# Plain SGD shows a gradient's scale, which Adam would hide.
SGD = "--optimizer sgd --lr 0.5 --dropout 0 --batch-size 8"
# Three batches to train on and one to validate: each time, one process has a batch too few.
SHORT = f"{SGD} --train-subset valid --valid-subset test --batch-size-valid 16 --max-epoch 1"
EIGHT = f"{SGD} --lr 0.1 --max-update 8"
PARTLY = [*BACKENDS, "pytorch_ddp --find-unused-parameters"]
# These depend on the optimiser's state, the schedule, the seed and the place within the epoch.
RESUMED = {"stock": f"{TRANSFORMER} --task translation"} | {
    x: FAMILIES[x] for x in ("tree", "graph")
}
ADAM = "--train-subset valid --batch-size 4 --required-batch-size-multiple 1 --disable-validation"
ADAM += " --lr-scheduler inverse_sqrt --warmup-updates 2 --dropout 0.1"


@pytest.fixture(scope="module")
def data(graph_data, tmp_path_factory):
    """BERT's own dropout is in the data folder's config, and no flag turns it off."""
    folder = shutil.copytree(graph_data, tmp_path_factory.mktemp("plain") / "data")
    path = folder / "bert.config.json"
    none = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    path.write_text(json.dumps(json.loads(path.read_bytes()) | none))
    return folder


@pytest.fixture(scope="module")
def partly_parsed(pipeline, raw, once):
    """Few pairs have trees, so often only one of the two processes has any in its batch."""

    def fill(folder):
        shutil.copytree(pipeline("iwslt") / "data-bin", folder / "data")
        text = shutil.copytree(raw, folder / "text")
        write(text / "train.en.tree", lines(raw / "train.en.tree")[:45])
        add_trees(text, folder / "data", flags_of("iwslt", pipeline("iwslt")))

    return once("partly_parsed", fill) / "data"


@pytest.fixture(scope="module")
def on_two_processes(data, partly_parsed, once):
    def fill(folder):
        loopback = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
        interface = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        script = ["--nproc-per-node 2", Path(__file__), data, partly_parsed, folder]
        done = spawn("torchrun", loopback, *script, env=os.environ | interface, timeout=600)
        assert done.returncode == 0, done.stderr

    return once("distributed", fill)


def train_on_this_process(data, partly_parsed, folder):
    """fairseq gives torch's DDP a GPU's id. Without that, the GPUs' default runs on the CPU too."""

    def on_the_cpu(device_ids, output_device, **options):
        return DistributedDataParallel(**options)

    with mock.patch.object(distributed_fairseq_model, "DistributedDataParallel", on_the_cpu):
        for family, flags in FAMILIES.items():
            for backend in BACKENDS:
                how = f"--distributed-backend gloo --ddp-backend {backend}"
                train(data, folder / family / backend, flags, SHORT, how)
        for place, how in enumerate(PARTLY):
            flags = FAMILIES["tagger"], EIGHT, "--distributed-backend gloo --ddp-backend", how
            train(partly_parsed, folder / f"partly{place}", *flags)
        for (family, flags), backend in itertools.product(RESUMED.items(), BACKENDS):
            how = f"--distributed-backend gloo --ddp-backend {backend} --find-unused-parameters"
            runs, flags = folder / "resumed" / family / backend, (flags, ADAM, how)
            train(data, runs / "unbroken", *flags, "--max-update 4")
            for updates in (2, 4):
                train(data, runs / "stopped", *flags, f"--max-update {updates}")
            torch.distributed.barrier()
            start = "--finetune-from-model", runs / "unbroken/checkpoint_last.pt"
            train(data, runs / "tuned", *flags, *start, "--max-update 2 --lr 1e-5")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", RESUMED)
def test_two_processes_resume_and_fine_tune(on_two_processes, family, backend):
    runs = on_two_processes / "resumed" / family / backend
    unbroken, stopped, tuned = (
        weights(runs / name / "checkpoint_last.pt") for name in ("unbroken", "stopped", "tuned")
    )
    torch.testing.assert_close(stopped, unbroken, atol=0, rtol=0)
    assert 0 < max((tuned[name] - unbroken[name]).abs().max() for name in tuned) < 1e-4


@pytest.mark.skipif(hasattr(np, "compat"), reason="this numpy still has what the buckets need")
def test_buckets_are_refused_by_name(data, tmp_path):
    with pytest.raises(InputError, match="--num-batch-buckets"):
        train(data, tmp_path, RESUMED["stock"], "--task syntax_translation --num-batch-buckets 2")


@pytest.mark.parametrize("family", FAMILIES)
def test_two_processes_equal_one_with_update_freq_2(data, on_two_processes, family, tmp_path):
    alone = train(data, tmp_path, FAMILIES[family], SHORT, "--update-freq 2")
    loss = load_checkpoint_to_cpu(str(alone))["extra_state"]["val_loss"]
    for backend in BACKENDS:
        together = on_two_processes / family / backend / alone.name
        state = load_checkpoint_to_cpu(str(together))
        assert state["cfg"]["distributed_training"]["distributed_world_size"] == 2
        assert state["optimizer_history"][-1]["num_updates"] == 2
        assert state["extra_state"]["val_loss"] == pytest.approx(loss, abs=2e-3)
        torch.testing.assert_close(weights(together), weights(alone))


def test_two_processes_train_with_trees_for_some_pairs(partly_parsed, on_two_processes, tmp_path):
    alone = train(partly_parsed, tmp_path, FAMILIES["tagger"], EIGHT, "--update-freq 2")
    for place in range(len(PARTLY)):
        together = on_two_processes / f"partly{place}" / alone.name
        torch.testing.assert_close(weights(together), weights(alone))


def make_shard(corpus, name, first, bert, folder):
    """A data folder whose training data is the split `name`, in the vocabularies of `first`."""
    models = Path(f"{first}/sentencepiece.de.model,{first}/sentencepiece.en.model")
    flags = ["--srcdict", first / "dict.de.txt", "--tgtdict", first / "dict.en.txt"]
    flags += ["--sentencepiece-model", models, "--target-trees --source-graphs --bert", bert]
    splits = ["--trainpref", corpus / name, "--validpref", corpus / "test"]
    run("fairseq-syntax", "preprocess -s de -t en", *splits, *flags, "--destdir", folder)
    return folder


def test_each_epoch_takes_the_next_shards_trees_parses_and_cache(corpus, data, bert, tmp_path):
    a, b = (make_shard(corpus, name, data, bert, tmp_path / name) for name in ("valid", "test"))
    model = f"--arch sgb_seq2drnn_small {SGB_SIZES} --criterion tree_cross_entropy --freeze-bert"
    flags = [model, SGD, "--disable-validation --max-epoch"]
    cache = ["--bert-cache", tmp_path / "cache"]
    sharded = train(Path(f"{a}:{b}"), tmp_path / "sharded", *flags, "2", *cache)
    train(a, tmp_path / "in_turn", *flags, "1")
    in_turn = train(b, tmp_path / "in_turn", *flags, "2")
    assert load_checkpoint_to_cpu(str(sharded))["optimizer_history"][-1]["num_updates"] == 3 + 2
    torch.testing.assert_close(weights(sharded), weights(in_turn))


def test_a_shard_with_other_vocabularies_is_refused(corpus, data, tmp_path):
    flags = ["preprocess -s de -t en --target-trees --trainpref", corpus / "test"]
    run("fairseq-syntax", *flags, "--destdir", tmp_path / "other")
    with pytest.raises(InputError, match=r"other was not preprocessed with .*dict.de.txt"):
        train(Path(f"{data}:{tmp_path / 'other'}"), tmp_path, FAMILIES["tree"], "--max-update 1")


def test_shards_of_generation_join_up(data, on_two_processes, tmp_path):
    checkpoint = on_two_processes / "tree" / BACKENDS[0] / "checkpoint_last.pt"

    def decode(name, *flags):
        batches = "--batch-size 4 --required-batch-size-multiple 1"
        search = "--beam 2 --max-len-b 5 --max-tree-depth 3 --tree-output"
        return generate(data, checkpoint, batches, search, tmp_path / name, *flags)

    whole = decode("whole")
    shards = [decode(str(i), f"--distributed-world-size 2 --distributed-rank {i}") for i in (0, 1)]
    assert [len(column(shard, "D")) for shard in shards] == [8, 4]
    for field in (0, 1, 2):  # The id, the score and the text.
        assert column("".join(shards), "D", field) == column(whole, "D", field)
    joined = lines(tmp_path / "0") + lines(tmp_path / "1")
    assert sorted(joined) == sorted(lines(tmp_path / "whole"))


if __name__ == "__main__":
    train_on_this_process(*map(Path, sys.argv[1:]))
