"""Turn text, trees and parses into a data folder for fairseq-train."""

import argparse
from functools import partial
from pathlib import Path

from fairseq_syntax.cli.arguments import keep_fairseq_quiet, positive
from fairseq_syntax.preprocessing.settings import (
    DEFAULT_PIECES,
    DEFAULT_WHOLE_WORDS,
    PreprocessSettings,
)
from fairseq_syntax.text.subwords import BPE_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "input", "A prefix P names P.SRC, P.TGT, P.TGT.tree and P.LANG.conllu; each may be .gz."
    ).add_argument
    add("-s", "--source-lang", required=True, metavar="SRC", help="source language")
    add("-t", "--target-lang", default="", metavar="TGT", help="target language")
    add("--trainpref", metavar="P", help="training data")
    add("--validpref", metavar="P[,P]", help="validation data")
    add("--testpref", metavar="P[,P]", help="test data; its trees and targets are optional")
    add("--target-trees", action="store_true", help="read the target's bracketed trees")
    add("--target-dependencies", action="store_true", help="read its dependency parses instead")
    add("--source-dependencies", action="store_true", help="read the source's dependency parses")
    add("--source-graphs", action="store_true", help="the same, for a graph model; needs --bert")
    add("--keep-labels", action="store_true", help="read the trees' labels as they are written")
    add("--treebank", action="store_true", help="train a parser: P is brackets or CoNLL-U in SRC")
    add("--bert", metavar="NAME_OR_DIR", help="the encoder that will read the source")

    add = parser.add_argument_group("vocabulary").add_argument
    add(
        "--vocab-size",
        type=positive,
        metavar="N",
        help=f"at most N symbols a dictionary (default: {DEFAULT_PIECES} pieces, "
        f"or {DEFAULT_WHOLE_WORDS} whole words)",
    )
    add("--whole-words", action="store_true", help="keep words whole; rare ones become <unk>")
    add(
        "--sentencepiece-model",
        type=_files,
        default=(),
        metavar="FILE[,FILE]",
        help="reuse one model for both languages, or a source and a target model",
    )
    add("--joined-dictionary", action="store_true", help="one vocabulary for both languages")
    for side, name in (("src", "source"), ("tgt", "target")):
        add(f"--{side}dict", type=Path, metavar="FILE", help=f"reuse this {name} dictionary")
        add(f"--nwords{side}", type=int, default=-1, metavar="N", help=f"keep N {name} symbols")

    add = parser.add_argument_group(
        "an existing data-bin",
        "With --add-layers: how its text was cut. P.SRC and P.TGT may be raw.",
    ).add_argument
    add("--tokenizer", choices=["moses"], help="it was tokenised")
    add("--moses-no-dash-splits", action="store_true", help="without cutting words at hyphens")
    add("--moses-no-escape", action="store_true", help="without escapes such as &apos;")
    add("--lowercase", action="store_true", help="it was lower-cased")
    files = partial(add, type=_files, default=(), metavar="FILE[,FILE]")
    files("--truecase-model", help="it was truecased by these Moses models")
    add("--bpe", choices=BPE_KINDS, help="it was cut into pieces")
    files("--bpe-codes", help="the codes for both languages, or the source's and the target's")
    add("--bpe-separator", default="@@", metavar="MARK", help="default: @@")

    add = parser.add_argument_group("output").add_argument
    add("--destdir", type=Path, default=Path("data-bin"), metavar="DIR", help="default: data-bin")
    add("--add-layers", action="store_true", help="add to the data-bin in DIR, leaving it as is")
    add("--overwrite", action="store_true", help="replace what an earlier run wrote in DIR")
    add("--workers", type=positive, default=1, metavar="N", help="processes (default: 1)")


def _files(text: str) -> tuple[Path, ...]:
    return tuple(map(Path, text.split(",")))


def run(args: argparse.Namespace) -> None:
    keep_fairseq_quiet()
    from fairseq_syntax.preprocessing.preprocess import preprocess

    print(preprocess(PreprocessSettings(**vars(args))))
