"""Stores the other kind of format version 2: dependencies as the target, and `bert_tagger`.

Run it as make.py is run, with `v2-headed` for the folder and the archive.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from stored.make import write_corpus
from support.commands import TAGGER, TRANSFORMER, export, generate, lines, run, train, translate
from support.tiny.bert import build_bert

UPDATES = 40
SIZES = "".join(f" --{s}coder-{d} 8" for s in ("en", "de") for d in ("embed-dim", "hidden-size"))
# Each model's data folder, its source language, its task and its flags.
MODELS = {
    "bert_tagger": ("treebank", "de", "dependency_parsing", f"{TAGGER} --arch bert_tagger"),
    "syntax_transformer": ("data", "en", "syntax_translation", f"{TRANSFORMER} {TAGGER}"),
    "seq2drnn_sync": (
        *("data", "en", "syntax_translation"),
        f"--arch seq2drnn_sync_small {SIZES} --criterion tree_cross_entropy",
    ),
}


def train_model(folder, name, save_dir, updates, *more):
    data, _, task, flags = MODELS[name]
    if TAGGER in flags:
        flags += " --tagger-hidden-size 8"
    short = f"--lr 0.03 --max-update {updates} --disable-validation --save-interval 99"
    return train(
        folder / data, save_dir, f"--task {task} --user-dir fairseq_syntax", flags, short, *more
    )


def decode(folder, name, scratch):
    """The lines of CoNLL-U from the checkpoint, and from the model folder given raw text."""
    (data, language, task, _), found = MODELS[name], scratch / f"{name}.conllu"
    flags = "--beam 1 --max-len-b 20"
    generate(folder / data, folder / f"{name}.pt", f"--task {task}", flags, "--tree-output", found)
    decoded, text = lines(found), folder / f"test.{language}"
    if name == "bert_tagger":
        flags = "--lang de --kind dependencies --overwrite --parser-model", folder / name
        run("fairseq-syntax", "parse", text, "-o", found, *flags)
        return decoded + [line for line in lines(found) if not line.startswith("# parser")]
    printed, _ = translate(folder / name, text, flags, "--format conllu")
    return decoded + printed.splitlines()


def make(folder, scratch):
    write_corpus(scratch, test=3)
    bert = build_bert(Path("bert"), scratch / "train.de")
    splits = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", scratch / name)]
    preprocess = "fairseq-syntax", "preprocess --target-dependencies --vocab-size 100", *splits
    run(*preprocess, "-s en -t de --destdir", folder / "data")
    run(*preprocess, "--treebank -s de --bert", bert, "--destdir", folder / "treebank")
    settings = folder / "treebank/bert.settings.json"
    settings.write_text(settings.read_text().replace(str(bert.resolve()), "bert"))
    for language in ("de", "en"):
        shutil.copy(scratch / f"test.{language}", folder)
    for name, (data, *_) in MODELS.items():
        last = train_model(folder, name, folder / "checkpoints", UPDATES)
        export(last.rename(folder / f"{name}.pt"), folder / data, folder / name)
        shutil.rmtree(last.parent)
        expected = json.dumps(decode(folder, name, scratch), ensure_ascii=False)
        (folder / f"{name}.json").write_text(expected + "\n", encoding="utf-8")
    shutil.rmtree(bert)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]), Path(scratch))
