"""A treebank to a parser: preprocess, train, generate, evalb, export and parse."""

import json

import nltk
import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from support.commands import (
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
from support.status import failing

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.hub.parser_back_end import _tokenizer, _with_penn_quotes
from fairseq_syntax.syntax.brackets import read_trees
from fairseq_syntax.training.tree_cross_entropy import TreeCrossEntropy

TASK = "--task constituency_parsing"
SIZES = "".join(f" --{s}coder-{d} 48" for s in ("en", "de") for d in ("embed-dim", "hidden-size"))
PARSER = f"{TASK} --criterion tree_cross_entropy {SIZES} --encoder-layers 1 --dropout 0 --arch"
AWKWARD = """( (S (NP-SBJ-1 (NNP Zoë☃) (NN a▁b) (NN ▁) (NN <unk>) (NN </s>))
    (VP (VBZ -LRB-x-RRB-) (NP (-NONE- *T*-1)) (NEW (CD 2\u00a01/2) (NN NP)))) )

(())
"""


@pytest.fixture(scope="module")
def treebank(corpus, tmp_path_factory):
    """The synthetic trees, laid out as in the Penn Treebank."""
    folder = tmp_path_factory.mktemp("treebank")
    for split in ("train", "valid", "test"):
        trees = (nltk.Tree.fromstring(line) for line in lines(corpus / f"{split}.en.tree"))
        text = "".join(f"( {tree[0].pformat(margin=30)} )\n\n" for tree in trees)
        (folder / f"{split}.mrg").write_text(text + AWKWARD * (split == "test"), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def data(treebank, bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsing")
    splits = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", treebank / name)]
    flags = "preprocess --treebank -s en --vocab-size 200 --destdir"
    run("fairseq-syntax", flags, folder, *splits, "--bert", bert)
    return folder


@pytest.fixture(scope="module")
def parser(data, once):
    flags = "--lr 0.02 --max-epoch 4 --best-checkpoint-metric f1 --maximize-best-checkpoint-metric"
    saved = once("parser", lambda to: train(data, to, PARSER, "seq2drnn_parser_small", flags))
    return saved / "checkpoint_best.pt"


def parse(data, checkpoint, folder, *flags):
    generate(data, checkpoint, TASK, "--tree-output", folder / "trees", *flags)
    return folder / "trees"


def evalb(gold, test):
    return json.loads(run("fairseq-syntax", "evalb", gold, test, "--gold-tags --json"))


def test_validation_picks_the_best_f1_which_is_evalbs(treebank, data, parser, tmp_path):
    scores = evalb(
        treebank / "valid.mrg", parse(data, parser, tmp_path, "--gen-subset valid --beam 1")
    )
    best = load_checkpoint_to_cpu(str(parser))["extra_state"]["best"]
    assert scores["f1"] == pytest.approx(best, abs=0.01)
    assert scores["f1"] > 50 and scores["errors"] == 0


@pytest.mark.parametrize("model", ["seq2drnn_parser_small --next-word off", "bert_parser_small"])
def test_even_an_untrained_parser_keeps_every_word(treebank, data, tmp_path, model):
    checkpoint = train(data, tmp_path, PARSER, model, "--max-update 1 --disable-validation")
    expected = [tree.words for tree in read_trees(treebank / "test.mrg")]
    for flags in ("--beam 1 --max-len-b 2", "--beam 2"):
        trees = written_trees(parse(data, checkpoint, tmp_path, "--max-tree-depth 4", flags))
        assert [tree.words for tree in trees] == expected
    free = parse(data, checkpoint, tmp_path, "--free-decoding --max-len-b 3 --max-tree-depth 4")
    assert evalb(treebank / "test.mrg", free)["word_errors"] > 5
    model = fairseq_syntax.load(export(checkpoint, data, tmp_path / "model"))
    assert model.parse(" ".join(expected[-2]), beam=1).words == expected[-2]


def test_free_decoding_takes_unknown_words_from_the_input(treebank, data, parser, tmp_path):
    free = written_trees(parse(data, parser, tmp_path, "--free-decoding"))
    gold = [*read_trees(treebank / "test.mrg")]
    pairs = [pair for ours, theirs in zip(free, gold) for pair in zip(ours.words, theirs.words)]
    assert len(pairs) > 80 and all(ours == theirs for ours, theirs in pairs)


def test_every_way_in_gives_the_same_trees(treebank, data, parser, tmp_path):
    assert "BLEU" not in generate(data, parser, TASK, "--tree-output", tmp_path / "trees")
    expected = [*map(str, written_trees(tmp_path / "trees"))]
    sentences = [" ".join(tree.words) for tree in read_trees(treebank / "test.mrg")]
    text = tmp_path / "text"
    text.write_text("".join(f"{line}\n" for line in sentences), encoding="utf-8")
    model = export(parser, data, tmp_path / "model")
    assert [*map(str, fairseq_syntax.load(model).parse(sentences))] == expected
    typed = interactive(data, parser, text, TASK, "--buffer-size 5 --post-process none")
    assert column(typed, "D") == expected
    flags = "--lang en --kind constituents --parser seq2drnn --pretokenized --parser-model"
    run("fairseq-syntax", "parse", text, "-o", tmp_path / "out", flags, model)
    assert lines(tmp_path / "out") == expected


def test_an_overlong_line_costs_only_its_own_tree(data, parser, tmp_path):
    sentences = ["The dog sleeps .", "dog " * 6000, "", "A cat runs ."]
    (tmp_path / "in").write_text("\n".join(sentences))
    trees = fairseq_syntax.load(export(parser, data, tmp_path / "model")).parse(sentences)
    assert [len(tree.words) for tree in trees] == [4, 0, 0, 4]
    flags = TASK, "--buffer-size 4 --post-process none"
    typed = failing(interactive, data, parser, tmp_path / "in", *flags)
    assert column(typed, "D") == [*map(str, trees)]


def test_raw_english_is_cut_as_in_a_treebank():
    words = _tokenizer("en")("""Mr. O'Neil doesn't say "it's (3.5%)", and won’t; she’s gone.""")
    expected = """Mr. O'Neil does n't say `` it 's ( 3.5 % ) '' , and wo n’t ; she ’s gone ."""
    assert _with_penn_quotes(words) == expected.split()


@pytest.mark.parametrize(
    "model",
    ["seq2drnn_parser", "seq2drnn_parser --next-word off --word-context off", "bert_parser"],
)
def test_the_papers_depth_trains_every_weight_and_ignores_the_batch(data, model):
    task, model = build(data, TASK, SIZES, "--arch", model)
    assert model.encoder.lstm.num_layers == model.decoder.ancestral.lstm.num_layers == 3
    task.load_dataset("valid")
    dataset, criterion = task.dataset("valid"), TreeCrossEntropy(task, 0, 1, 1, 1, False)

    def loss(*indices):
        return criterion(model.eval(), dataset.collater([dataset[i] for i in indices]))[0]

    together = loss(0, 1, 2)
    torch.testing.assert_close(together, loss(0) + loss(1) + loss(2))
    together.backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_mixed_up_tasks_models_and_data_are_refused(treebank, data, tree_data, parser, tmp_path):
    for folder, flags, message in [
        (tree_data, f"{TASK} --arch seq2drnn_parser", "needs fairseq-syntax preprocess --treebank"),
        (data, "--arch seq2drnn", "--task constituency_parsing"),
        (tree_data, "--arch seq2drnn_parser", "needs --task constituency_parsing"),
        (data, f"{TASK} --arch seq2drnn_small", "seq2drnn_parser or bert_parser"),
    ]:
        with pytest.raises(InputError, match=message):
            build(folder, flags)
    with pytest.raises(InputError, match="cannot be steered"):
        generate(data, parser, TASK, "--template (S)")
    broken = tmp_path / "broken.ptb"
    broken.write_text("(S (NN a))\n\n(S\n  (NN b)\n")
    for flags, message in [
        (["--treebank --trainpref", broken], "broken.ptb, line 3: unbalanced"),
        (["--treebank --trainpref", tmp_path / "none"], "there is no file .*none.ptb"),
        (["--treebank -t de --trainpref", broken], "does not take --target-lang"),
        (["--trainpref", broken], "give --target-lang, or --treebank"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("fairseq-syntax", "preprocess -s en --destdir", tmp_path / "out", *flags)
