"""Stores data, checkpoints and model folders as a release writes them, with what they decode.

Run it at the root of that release's checkout, where TESTS is the folder above this file:

    PYTHONPATH=.:TESTS python TESTS/stored/make.py v1
    tar --sort=name --owner=0 --group=0 --numeric-owner -cJf TESTS/stored/v1.tar.xz v1

Later code must go on reading these files, so an archive is never made again: a new format adds one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.commands import column, export, generate, preprocess, run, train, written_trees
from support.tiny.bert import build_bert
from support.tiny.parsers import GENERATOR

UPDATES = 150
_TREES = "--criterion tree_cross_entropy --dropout 0"
_LSTM = (
    "--encoder-embed-dim 8 --encoder-hidden-size 6 --encoder-layers 1 "
    "--decoder-embed-dim 8 --decoder-hidden-size 10 --share-decoder-input-output-embed"
)
_DECODER = (
    "--decoder-embed-dim 8 --decoder-ffn-embed-dim 10 --decoder-layers 1 "
    "--decoder-attention-heads 2 --share-decoder-input-output-embed"
)
# For each --arch: its data folder, its task, and the flags that it was trained with.
FAMILIES = {
    "seq2drnn_sync": ("data", "syntax_translation", f"{_TREES} {_LSTM}"),
    "seq2drnn_transformer": (
        "data",
        "syntax_translation",
        f"{_TREES} {_DECODER} {_DECODER.replace('--decoder', '--encoder')} --tree-hidden-size 6",
    ),
    "sgbd": (
        "data",
        "syntax_translation",
        f"{_DECODER} --criterion label_smoothed_cross_entropy --optimizer grouped_adam "
        "--bert-layers 1 --gat-heads 2 --gat-edge-labels on --dropout 0",
    ),
    "seq2drnn_parser": (
        "treebank",
        "constituency_parsing",
        f"{_TREES} {_LSTM.removesuffix('--share-decoder-input-output-embed')} --decoder-layers 1",
    ),
}


def train_family(folder, arch, save_dir, updates, *more):
    data, task, flags = FAMILIES[arch]
    flags += f" --task {task} --arch {arch} --lr 0.03 --batch-size 16 --validate-interval 99"
    return train(folder / data, save_dir, flags, f"--max-update {updates}", *more)


def decode(folder, arch, scratch):
    """The test split by greedy search, and the scores of its references."""
    data, task, _ = FAMILIES[arch]
    trees = [] if arch == "sgbd" else ["--tree-output", scratch / "trees"]
    job = [folder / data, folder / f"{arch}.pt", f"--task {task} --beam 1"]
    found = generate(*job, *trees)
    return {
        "texts": column(found, "D"),
        "trees": [str(tree) for tree in written_trees(scratch / "trees")] if trees else None,
        "scores": [float(score) for score in column(found, "D", 1)],
        "reference_scores": [
            [float(score) for score in row.split()]
            for row in column(generate(*job, "--score-reference"), "P")
        ],
    }


def write_corpus(folder, test):
    sizes = f"--train 48 --valid 4 --test {test}".split()
    subprocess.run([sys.executable, GENERATOR, folder, *sizes], check=True)


def make(folder, scratch):
    write_corpus(scratch, test=6)
    bert = build_bert(scratch / "bert", scratch / "train.de")
    flags = "--target-trees --source-graphs --vocab-size 100 --bert"
    settings = preprocess(scratch, folder / "data", flags, bert) / "bert.settings.json"
    settings.write_text(settings.read_text().replace(str(bert), "bert"))
    splits = [
        x for s in ("train", "valid", "test") for x in (f"--{s}pref", scratch / f"{s}.en.tree")
    ]
    flags = "preprocess --treebank -s en --vocab-size 100 --destdir"
    run("fairseq-syntax", flags, folder / "treebank", *splits)
    for name in ("test.de.conllu", "test.en.tree"):
        shutil.copy(scratch / name, folder)

    (folder / "bert").symlink_to(bert)  # A checkpoint keeps its flags, so paths are relative.
    for arch, (data, *_) in FAMILIES.items():
        more = ["--bert", folder / "bert"] if arch == "sgbd" else []
        more.insert(0, "--user-dir fairseq_syntax")
        last = train_family(folder, arch, folder / "checkpoints", UPDATES, *more)
        export(last.rename(folder / f"{arch}.pt"), folder / data, folder / arch)
        shutil.rmtree(last.parent)
        expected = json.dumps(decode(folder, arch, scratch), ensure_ascii=False)
        (folder / f"{arch}.json").write_text(expected + "\n", encoding="utf-8")
    (folder / "bert").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]), Path(scratch))
