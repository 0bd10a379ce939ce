"""Stores format version 2: a user's data-bin with trees, and a tagger's checkpoint and folder.

Run it as make.py is run, with `v2` for the folder and the archive.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from stored.make import write_corpus
from support import pipelines
from support.commands import FROZEN, TRANSFORMER, column, export, generate, train, written_trees

UPDATES = 60


def train_tagger(folder, save_dir, updates, *more):
    flags = "--tagger-hidden-size 8 --lr 0.03 --validate-interval 99 --user-dir fairseq_syntax"
    return train(
        folder / "data", save_dir, FROZEN, "host.pt", flags, f"--max-update {updates}", *more
    )


def decode(folder, scratch):
    trees = scratch / "trees"
    found = generate(folder / "data", folder / "tagger.pt", "--beam 1 --tree-output", trees)
    scores = [*map(float, column(found, "H", 1))]
    return {"scores": scores, "trees": [*map(str, written_trees(trees))]}


def make(folder, scratch):
    write_corpus(scratch, test=3)
    pipelines.make_raw(scratch, scratch)
    (cut := scratch / "cut").mkdir()
    pipelines.make_data_bin(scratch, cut, "truecased")
    data = shutil.copytree(cut / "data-bin", folder / "data")
    pipelines.add_trees(scratch, data, pipelines.flags_of("truecased", cut))
    shutil.copy(scratch / "test.de", folder)

    flags = f"--lr 0.03 --dropout 0 --max-update {UPDATES} --validate-interval 99"
    shutil.move(train(data, scratch / "host", TRANSFORMER, flags), "host.pt")
    last = train_tagger(folder, folder / "checkpoints", UPDATES)
    export(last.rename(folder / "tagger.pt"), data, folder / "model")
    shutil.rmtree(last.parent)
    Path("host.pt").unlink()
    expected = json.dumps(decode(folder, scratch), ensure_ascii=False)
    (folder / "tagger.json").write_text(expected + "\n", encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]), Path(scratch))
