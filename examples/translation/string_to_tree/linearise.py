"""Make a data folder for stock fairseq whose targets are bracketed trees.

As in Aharoni and Goldberg (2017), a phrase costs two tokens, both labelled, and a tag costs none.
The source and the leaves are the pieces of the given folder, so all models read the same ones.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from fairseq.data import Dictionary, data_utils, indexed_dataset

from fairseq_syntax.data.annotations.tree_vocabulary import PHRASE
from fairseq_syntax.data.folder import DataFolder, Metadata

# No piece ends in the space mark, so no word can be taken for a bracket.
OPEN, CLOSE = "({}▁", "){}▁"


def tokens(rows: list[list[int]], opening: list[int], closing: list[int]) -> Iterator[int]:
    """The ids of a tree, from its (depth, label, tag) rows and the ids of each label's brackets."""
    open_labels: list[int] = []
    for depth, label, tag in rows:
        while len(open_labels) >= depth:
            yield closing[open_labels.pop()]
        if tag == PHRASE:
            open_labels.append(label)
        yield opening[label] if tag == PHRASE else label
    yield from (closing[label] for label in reversed(open_labels))


def linearise(data: DataFolder, out: DataFolder) -> None:
    out.path.mkdir(parents=True)
    words = Dictionary.load(str(data.dictionary(data.target)))
    labels = data.phrases().read_text("utf-8").splitlines()
    opening, closing = ([words.add_symbol(f.format(x)) for x in labels] for f in (OPEN, CLOSE))
    for path in data.path.glob(f"{data.trees('*').name}.idx"):
        split = path.name.removesuffix(f"{data.trees('').name}.idx")
        target = out.text(split, out.target)
        builder = indexed_dataset.make_builder(f"{target}.bin", "mmap", len(words))
        for tree in data_utils.load_indexed_dataset(str(data.trees(split))):
            ids = tokens(tree.view(-1, 3).tolist(), opening, closing)
            builder.add_item(torch.tensor([*ids, words.eos()]))
        builder.finalize(f"{target}.idx")
        for suffix in (".bin", ".idx"):
            shutil.copy(f"{data.text(split, data.source)}{suffix}", out.path)
    shutil.copy(data.dictionary(data.source), out.path)
    words.save(str(out.dictionary(out.target)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder made with preprocess --target-trees")
    parser.add_argument("out", type=Path, help="the new folder")
    args = parser.parse_args()
    if not (metadata := Metadata.load(args.data)):
        parser.error(f"{args.data} was not made by fairseq-syntax preprocess")
    languages = metadata.source_lang, metadata.target_lang
    linearise(DataFolder(args.data, *languages), DataFolder(args.out, *languages))


if __name__ == "__main__":
    main()
