"""Data-bins as users make them, with other people's tools, from a corpus with awkward sentences."""

import io
import logging
import shutil
from collections import Counter

import sentencepiece
from sacremoses import MosesTokenizer, MosesTruecaser
from subword_nmt import apply_bpe, learn_bpe

from support.commands import lines, run
from support.small_corpus import write

SPLITS = ("train", "valid", "test")
AWKWARD = [
    (
        "Der Hund bellt nicht.",
        "The dog doesn't bark.",
        "(S (NP (DT The) (NN dog)) (VP (VBZ does) (RB n't) (VP (VB bark))) (. .))",
    ),
    (
        'Annas Katze & ein "Hund" schlafen.',
        'Anna\'s cat & a "dog" sleep.',
        "(S (NP (NP (NP (NNP Anna) (POS 's)) (NN cat)) (CC &) (NP (DT a) (`` ``) (NN dog) ('' '')))"
        " (VP (VBP sleep)) (. .))",
    ),
    (
        "Ein bekannter Hund (Rex) schläft.",
        "A well-known dog (Rex) sleeps.",
        "(S (NP (DT A) (JJ well-known) (NN dog) (PRN (-LRB- -LRB-) (NNP Rex) (-RRB- -RRB-)))"
        " (VP (VBZ sleeps)) (. .))",
    ),
]
# For each kind, the steps that made it, and the flags that describe it. {} is its folder.
KINDS = {
    "iwslt": (
        ["moses_no_dash", "lower", "bpe"],
        "--tokenizer moses --moses-no-dash-splits --lowercase --bpe subword_nmt"
        " --bpe-codes {}/code",
    ),
    "wmt": (["moses", "bpe", "joined"], "--tokenizer moses --bpe fastbpe --bpe-codes {}/fast"),
    "truecased": (
        ["moses", "truecase", "bpe"],
        "--tokenizer moses --truecase-model {0}/case.de,{0}/case.en --bpe subword_nmt"
        " --bpe-codes {0}/code",
    ),
    "untokenised": (["bpe"], "--bpe subword_nmt --bpe-codes {}/code"),
    "sentencepiece": (["spm", "joined"], "--bpe sentencepiece --sentencepiece-model {}/spm.model"),
    "words": (["moses"], "--tokenizer moses"),
}


def make_raw(corpus, folder):
    """The awkward sentences come first in each split."""
    for split in SPLITS:
        for place, suffix in enumerate(("de", "en", "en.tree")):
            extra = [case[place] for case in AWKWARD] * (10 if split == "train" else 1)
            write(folder / f"{split}.{suffix}", extra + lines(corpus / f"{split}.{suffix}")[:270])


def make_data_bin(raw, folder, kind):
    """Leaves the cut text and the tools' models in `folder`, beside `data-bin`."""
    steps = KINDS[kind][0]
    texts = {(s, lang): lines(raw / f"{s}.{lang}") for s in SPLITS for lang in ("de", "en")}

    def apply(change, languages=("de", "en")):
        for key, text in texts.items():
            texts[key] = [*map(change, text)] if key[1] in languages else text

    for language in ("de", "en"):
        if "moses" in steps[0]:
            moses, dashes = MosesTokenizer(language), steps[0] == "moses"
            apply(lambda line, m=moses, d=dashes: m.tokenize(line, d, return_str=True), [language])
        if "truecase" in steps:
            caser = MosesTruecaser()
            tokens = [line.split() for line in texts["train", language]]
            caser.train(tokens, save_to=str(folder / f"case.{language}"))
            apply(lambda line, c=caser: c.truecase(line, return_str=True), [language])
    if "lower" in steps:
        apply(str.lower)
    training = texts["train", "de"] + texts["train", "en"]
    if "bpe" in steps:
        apply(_learn_bpe(training, folder))
    if "spm" in steps:
        apply(_learn_sentencepiece(training, folder))
    for (split, language), text in texts.items():
        write(folder / f"{split}.{language}", text)
    flags = [*prefixes(folder), "--joined-dictionary" if "joined" in steps else ""]
    run("fairseq-preprocess", "-s de -t en", *flags, "--destdir", folder / "data-bin")
    logging.getLogger("fairseq_cli.preprocess").handlers.clear()  # Or later runs add to its log.
    (folder / "data-bin/preprocess.log").unlink()
    for split in SPLITS:
        shutil.copy(raw / f"{split}.en.tree", folder)


def prefixes(folder):
    return [part for split in SPLITS for part in (f"--{split}pref", folder / split)]


def flags_of(kind, folder):
    return KINDS[kind][1].format(f"'{folder}'")


def add_trees(text, data, *flags):
    layers = "--target-trees --add-layers --destdir"
    return run("fairseq-syntax", "preprocess -s de -t en", *prefixes(text), layers, data, *flags)


def _learn_bpe(training, folder):
    codes, counts = io.StringIO(), Counter(" ".join(training).split())
    learn_bpe.learn_bpe([f"{word} {n}" for word, n in counts.items()], codes, 150, is_dict=True)
    (folder / "code").write_text(codes.getvalue(), encoding="utf-8")
    write(folder / "fast", (f"{merge} 2" for merge in lines(folder / "code")[1:]))
    return apply_bpe.BPE(codes).process_line


def _learn_sentencepiece(training, folder):
    """Its pieces run over punctuation and spaces."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training),
        model_prefix=str(folder / "spm"),
        model_type="bpe",
        vocab_size=300,
        split_by_unicode_script=False,
        split_by_whitespace=False,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    return lambda line: " ".join(model.encode(line, out_type=str))
