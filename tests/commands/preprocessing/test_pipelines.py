"""Trees beside a data-bin that other tools made."""

import json
import re
import shutil

import pytest
import torch
from support.accidents import contents
from support.commands import (
    FROZEN,
    PLUGIN,
    TAGGER,
    TRANSFORMER,
    build,
    column,
    export,
    generate,
    interactive,
    lines,
    run,
    train,
    written_trees,
)
from support.pipelines import AWKWARD, KINDS, add_trees, flags_of
from support.small_corpus import write

import fairseq_syntax
from fairseq_syntax import InputError, read_trees
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint

TINY = TRANSFORMER.removeprefix("--arch transformer")
TREE_DECODER = "--criterion tree_cross_entropy --max-update 1 --arch"
AS_STORED = "--post-process none --max-len-b 8"


def letters(text):
    return "".join(text.split()).lower()


def shape(tree):
    return [(node.depth, node.label) for node in tree.nodes]


def stored_trees(data, split):
    """As a tagger is trained on them."""
    task, _ = build(data, TAGGER, TINY)
    task.load_dataset(split)
    dataset, vocabulary = task.dataset(split), task.vocabularies.require_tags()
    for index in range(len(dataset)):
        batch = dataset.collater([dataset[index]])
        text = "".join(vocabulary.trees.text.show(batch["target"][0].tolist())).replace(" ", "")
        cuts = batch["tags"]["starts"][0].nonzero()[:, 0].tolist()
        words = [text[start:end] for start, end in zip(cuts, [*cuts[1:], None])]
        yield vocabulary.decode(batch["tags"]["rows"].tolist(), words)


@pytest.fixture
def data_bin(pipeline, tmp_path):
    return shutil.copytree(pipeline("iwslt") / "data-bin", tmp_path / "data-bin")


@pytest.fixture
def text(raw, tmp_path):
    return shutil.copytree(raw, tmp_path / "text")


@pytest.mark.parametrize("kind", KINDS)
def test_the_data_bin_stays_and_the_trees_keep_their_words(pipeline, raw, kind, tmp_path):
    folder = pipeline(kind)
    assert contents(folder / "data-bin").items() <= contents(folder / "data").items()
    stored, given = [*stored_trees(folder / "data", "train")], [*read_trees(raw / "train.en.tree")]
    assert [*map(shape, stored)] == [*map(shape, given)]
    assert [letters(" ".join(tree.words)) for tree in stored] == [
        *map(letters, lines(raw / "train.en"))
    ]
    assert stored[0].words[1:] == ["dog", "does", "n't", "bark", "."]

    from_cut = shutil.copytree(folder / "data-bin", tmp_path / "data")
    add_trees(folder, from_cut, flags_of(kind, folder))
    assert {name for name, _ in contents(from_cut).items() ^ contents(folder / "data").items()} == {
        "syntax.json"
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_frozen_backbone_keeps_its_weights_and_its_output(pipeline, raw, kind, tmp_path):
    folder, trees = pipeline(kind), tmp_path / "trees"
    backbone = train(folder / "data-bin", tmp_path / "host", TRANSFORMER, "--task translation")
    tagger = train(folder / "data", tmp_path / "tagger", FROZEN, backbone, "--max-update 2")
    before, after = (read_checkpoint(path)["model"] for path in (backbone, tagger))
    assert all(torch.equal(after[name], before[name]) for name in before if "_float" not in name)

    stock = generate(folder / "data-bin", backbone, AS_STORED, "--task translation")
    ours = generate(folder / "data", tagger, AS_STORED, "--tree-output", trees)
    for field in (1, 2):
        assert column(ours, "H", field) == column(stock, "H", field)

    model = fairseq_syntax.load(export(tagger, folder / "data", tmp_path / "model"))
    source, target = model.task.vocabularies.source, model.task.vocabularies.target
    sentences = lines(raw / "test.de")
    cut = [source.dictionary.string(source.line(line)) for line in sentences]
    assert cut == column(stock, "S")
    results = model.translate(sentences, max_len_b=8)
    assert [result.tree for result in results] == written_trees(trees)
    assert all(letters(" ".join(r.tree.words)) == letters(r.text) for r in results)
    for _, reference, _ in AWKWARD:
        natural = reference.lower() if kind == "iwslt" else reference
        assert target.text(target.line(reference)) == natural


@pytest.mark.parametrize("kind", ["iwslt", "sentencepiece"])
@pytest.mark.parametrize("arch", ["seq2drnn_sync_small", "seq2drnn_transformer"])
def test_a_tree_decoder_trains_on_it_and_gives_natural_text(pipeline, kind, arch, tmp_path):
    folder, flags = pipeline(kind), []
    if arch == "seq2drnn_transformer":
        backbone = train(folder / "data-bin", tmp_path / "host", TRANSFORMER, "--task translation")
        flags = ["--init-from-transformer", backbone]
    checkpoint = train(folder / "data", tmp_path, TREE_DECODER, arch, *flags)
    model = fairseq_syntax.load(export(checkpoint, folder / "data", tmp_path / "model"))
    for source, reference, _ in AWKWARD:
        result = model.translate(source, translation=reference, beam=2)
        assert result.text == (reference.lower() if kind == "iwslt" else reference)
        assert letters(" ".join(result.tree.words)) == letters(reference)
    steered = model.translate(source, template="(S (NP The dog) (VP) .)", beam=2, max_len_b=9)
    assert letters(steered.text).startswith("thedog")


def test_a_graph_model_trains_on_it(corpus, bert, tmp_path):
    sides = "--joined-dictionary --destdir", tmp_path / "data"
    splits = "-s de -t en --trainpref", corpus / "valid", "--validpref", corpus / "valid"
    run("fairseq-preprocess", *splits, *sides)
    flags = "--add-layers --target-trees --source-graphs --bert", bert
    run("fairseq-syntax", "preprocess", *splits, "--destdir", tmp_path / "data", *flags)
    checkpoint = train(tmp_path / "data", tmp_path, TREE_DECODER, "sgb_seq2drnn_small")
    output = generate(tmp_path / "data", checkpoint, AS_STORED, "--gen-subset valid --beam 1")
    assert len(column(output, "H")) == len(lines(corpus / "valid.de"))


@pytest.mark.parametrize(
    ("flags", "seen"),
    [
        (f"{TAGGER} {TINY}", 300),
        (f"{TREE_DECODER} seq2drnn_sync_small", 39),
        (f"{FROZEN} BACKBONE", 39),
    ],
)
def test_trees_for_part_of_the_data(pipeline, tagger, text, data_bin, tmp_path, flags, seen):
    trees = lines(text / "train.en.tree")[:40]
    write(text / "train.en.tree", [*trees[:5], "", *trees[6:]])
    summary = add_trees(text, data_bin, flags_of("iwslt", pipeline("iwslt")))
    assert "no tree: 261" in summary
    flags = flags.replace("BACKBONE", f"'{tagger}/host/checkpoint_last.pt'")
    last = train(data_bin, tmp_path / "out", flags, "--batch-size 8 --max-update 0 --max-epoch 1")
    assert read_checkpoint(last)["optimizer_history"][-1]["num_updates"] == -(-seen // 8)
    assert [*stored_trees(data_bin, "valid")] == [
        *stored_trees(pipeline("iwslt") / "data", "valid")
    ]


def swap_lines(path):
    found = lines(path)
    write(path, [*found[:3], found[4], found[3], *found[5:]])


@pytest.mark.parametrize(
    ("swapped", "old", "new", "message"),
    [
        ("valid.en.tree", "", "", r"valid.en.tree, line 4: this tree is not of sentence 4 "),
        ("valid.de", "", "", r"valid.de, line 4: this is not sentence 4 of .*valid.de-en.de"),
        (None, "--lowercase", "", r"train.de, line 1: .*\n.* has: der h.*\n.* give: D"),
        (None, "--moses-no-dash-splits", "", r"train.en, line 3: .*\n.*\n.* give: .*@@ -@@ @"),
        (None, "--tokenizer moses --moses-no-dash-splits", "", r"line 1: .*\n.*t \.\n.* give"),
        (None, "iwslt'/code", "wmt'/code", r"(?s)train.\w+, line \d+: .*leave out --bpe-codes"),
        (None, "subword_nmt", "fastbpe", r"code, line 1: .*--bpe subword_nmt"),
        (None, "--bpe subword_nmt", "", "--bpe-codes needs --bpe"),
        (None, "--bpe.*", "", "pieces that end in @@; pass --bpe subword_nmt"),
        (None, "$", " --validpref TEXT/train", r"train.de has 300 sentences, but .* has 27"),
    ],
)
def test_a_mismatch_is_named_and_the_data_bin_is_untouched(
    pipeline, text, data_bin, swapped, old, new, message
):
    pipeline("wmt")
    before, flags = contents(data_bin), flags_of("iwslt", pipeline("iwslt"))
    if swapped:
        swap_lines(text / swapped)
    with pytest.raises(SystemExit, match=message):
        add_trees(text, data_bin, re.sub(old, new, flags).replace("TEXT", str(text)))
    assert contents(data_bin) == before


@pytest.mark.parametrize("left_out", ["--lowercase", "--tokenizer moses --moses-no-dash-splits"])
def test_raw_text_is_taken_only_once_the_steps_have_rebuilt_the_data(
    pipeline, tagger, raw, data_bin, tmp_path, left_out
):
    cut, backbone = pipeline("iwslt"), tagger / "host/checkpoint_last.pt"
    flags, source = flags_of("iwslt", cut), lines(raw / "test.de")[0]
    for split in ("train", "valid", "test"):  # Without the tokeniser, no escape could be undone.
        write(tmp_path / f"{split}.en.tree", ["", "", "", *lines(raw / f"{split}.en.tree")[3:9]])
        for language in ("de", "en"):
            shutil.copy(cut / f"{split}.{language}", tmp_path)
    write(tmp_path / "train.en.tree", [*[""] * 30, *lines(raw / "train.en.tree")[30:39]])
    assert "not been tried on raw" in add_trees(tmp_path, data_bin, flags.replace(left_out, ""))
    with pytest.raises(InputError, match="takes only text in pieces"):
        fairseq_syntax.load(export(backbone, data_bin, tmp_path / "a")).translate(source)
    typed = interactive(data_bin, backbone, cut / "test.de", AS_STORED)
    assert column(typed, "H") == column(generate(data_bin, backbone, AS_STORED), "H")

    trees = (data_bin / "train.de-en.en.tree.bin").read_bytes()
    again = "preprocess -s de -t en --add-layers --target-trees --overwrite --validpref"
    run("fairseq-syntax", again, raw / "valid", "--destdir", data_bin, flags)
    assert (data_bin / "train.de-en.en.tree.bin").read_bytes() == trees
    models = export(backbone, data_bin, tmp_path / "b"), tagger / "model"
    ours, expected = (fairseq_syntax.load(model).translate(source).text for model in models)
    assert ours == expected


def test_overwriting_spares_the_users_own_files(pipeline, raw, tmp_path):
    data = shutil.copytree(pipeline("iwslt") / "data", tmp_path / "data")
    shutil.copy(data / "dict.de.txt", tmp_path)
    command = "preprocess -s de -t en --whole-words --overwrite --trainpref", raw / "valid"
    for folder, message in ((data, "already holds a data-bin"), (tmp_path, "not ours to replace")):
        with pytest.raises(SystemExit, match=message):
            run("fairseq-syntax", *command, "--destdir", folder)
    assert contents(data) == contents(pipeline("iwslt") / "data")
    assert (tmp_path / "dict.de.txt").read_bytes() == (data / "dict.de.txt").read_bytes()


@pytest.mark.parametrize("flags", [f"{TAGGER} {TINY}", "--arch seq2drnn_sync_small"])
def test_annotations_are_refused_once_the_data_bin_has_been_made_again(pipeline, flags, tmp_path):
    cut = shutil.copytree(pipeline("iwslt"), tmp_path / "cut")
    for language in ("de", "en"):
        swap_lines(cut / f"valid.{language}")
    reused = "--srcdict", cut / "data-bin/dict.de.txt", "--tgtdict", cut / "data-bin/dict.en.txt"
    places = "--validpref", cut / "valid", "--destdir", cut / "data"
    run("fairseq-preprocess", "-s de -t en", *places, *reused)
    task, _ = build(cut / "data", flags)
    task.load_dataset("train")
    with pytest.raises(InputError, match=r"valid.de-en.en.\w+.bin was not made for the sentences"):
        task.load_dataset("valid")


def test_pieces_are_joined_by_default_in_our_folders_only(pipeline, tree_data, tmp_path):
    def log(data, checkpoint, *flags):
        search = "--beam 1 --max-len-b 8 --num-workers 0 --path", checkpoint
        output = run("fairseq-generate", data, *PLUGIN, *search, *flags)
        return [column(output, kind) for kind in "STH"], output.splitlines()[-1]

    ours = tree_data, train(tree_data, tmp_path, TRANSFORMER)
    assert log(*ours) == log(*ours, "--post-process sentencepiece")
    assert "▁" in log(*ours, "--post-process none")[0][0][0]
    theirs = pipeline("sentencepiece") / "data"
    assert "▁" in log(theirs, train(theirs, tmp_path / "b", TRANSFORMER))[0][0][0]


def test_with_sentencepiece_alone_a_tree_decoders_pieces_stop_at_words(pipeline, raw, tmp_path):
    cut = pipeline("sentencepiece")
    data = shutil.copytree(cut / "data-bin", tmp_path / "data")
    summary = add_trees(raw, data, "--sentencepiece-model", cut / "spm.model")
    assert "cut differently at the tree's word boundaries: " in summary


def test_swapped_codes_are_noticed(tagger, pipeline, tmp_path):
    model = shutil.copytree(tagger / "model", tmp_path / "model")
    shutil.copy(pipeline("wmt") / "code", model / "bpe.de.merges")
    with pytest.raises(InputError, match=r"bpe\.de\.merges is missing, or is not the file"):
        fairseq_syntax.load(model)


@pytest.mark.parametrize("kind", ["iwslt", "wmt", "untokenised", "sentencepiece", "words"])
def test_parse_takes_cut_text(pipeline, raw, stanza_models, kind, tmp_path):
    flags = "--lang en --kind dependencies --parser stanza --parser-model", stanza_models
    run("fairseq-syntax", "parse", pipeline(kind) / "test.en", "-o", tmp_path / "out", *flags)
    parsed = [graph.text for graph in fairseq_syntax.read_graphs(tmp_path / "out")]
    assert parsed == [x.lower() if kind == "iwslt" else x for x in lines(raw / "test.en")]


@pytest.mark.parametrize("kind", ["iwslt", "wmt", "untokenised", "sentencepiece", "words"])
def test_score_and_compare_read_its_logs(pipeline, raw, kind, tmp_path):
    log, cut = tmp_path / "log", lines(pipeline(kind) / "test.en")
    write(log, (f"D-{index}\t-0.5\t{line}" for index, line in enumerate(cut)))
    flags = "--json --ref", raw / "test.en", "--lowercase" * (kind == "iwslt")
    assert json.loads(run("fairseq-syntax", "score", log, *flags))["bleu"] == pytest.approx(100)
    compared = json.loads(run("fairseq-syntax", "compare", raw / "test.en", log, *flags))
    bleus = [scores["corpus"] for scores in compared["scores"]["bleu"].values()]
    assert bleus == pytest.approx([100, 100])
