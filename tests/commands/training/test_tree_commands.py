"""Tree models through fairseq's real commands."""

import json
import re
import shutil

import nltk
import pytest
import sacrebleu
import torch
from fairseq import checkpoint_utils
from fairseq.data.data_utils import collate_tokens
from support.commands import (
    DECODING,
    PLUGIN,
    SGB_SIZES,
    TRAINING,
    build,
    column,
    generate,
    interactive,
    lines,
    preprocess,
    run,
    spawn,
    train,
)

from fairseq_syntax import InputError
from fairseq_syntax.syntax.brackets import read_trees
from fairseq_syntax.tasks.validation_bleu import score_batch

TREE = "--criterion tree_cross_entropy --arch"
SMALL = f"{TREE} seq2drnn_sync_small"
LSTM = (
    "--arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8 --decoder-out-embed-dim 8 "
    "--criterion label_smoothed_cross_entropy --max-update 1"
)


def test_generate_prints_the_usual_lines_natural_bleu_and_trees(
    corpus, tree_data, tree_checkpoint, tmp_path
):
    """As a user runs it: a fresh process, in another folder."""
    flags = ["--path", tree_checkpoint, "--scoring sacrebleu --tree-output trees --batch-size 5"]
    done = spawn("fairseq-generate", tree_data, *PLUGIN, DECODING, *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    hypotheses = column(done.stdout, "D")
    assert column(done.stdout, "S") == lines(corpus / "test.de")
    assert column(done.stdout, "T") == lines(corpus / "test.en")
    assert column(done.stdout, "H") == hypotheses and len(set(hypotheses)) > 6
    for score, parts in zip(column(done.stdout, "H", 1), column(done.stdout, "P"), strict=True):
        parts = [float(part) for part in parts.split()]
        assert float(score) == pytest.approx(sum(parts) / len(parts), abs=1e-3)
    bleu = sacrebleu.corpus_bleu(hypotheses, [lines(corpus / "test.en")]).score
    assert bleu > 0 and f"BLEU = {bleu:.2f}" in done.stdout
    for text, line in zip(hypotheses, lines(tmp_path / "trees"), strict=True):
        tree = nltk.Tree.fromstring(line.partition("\t")[2])
        assert "".join(tree.leaves()) == text.replace(" ", "")
        assert tree.pos()[-1] == (".", ".")


def test_interactive_takes_raw_text_and_agrees_with_generate(corpus, tree_data, tree_checkpoint):
    search = "--beam 3 --nbest 2 --print-alignment --batch-size 5"
    expected = generate(tree_data, tree_checkpoint, search)
    typed = interactive(tree_data, tree_checkpoint, corpus / "test.de", search, "--buffer-size 5")
    assert len(column(typed, "D")) == 24
    for kind in "SDA":
        assert column(typed, kind) == column(expected, kind)


def test_interactive_takes_pieces_too_and_answers_an_empty_line(
    tree_data, tree_checkpoint, tmp_path
):
    (tmp_path / "in").write_text("Der Hund schla\u0308ft.\n\n", encoding="utf-8-sig")
    raw = interactive(tree_data, tree_checkpoint, tmp_path / "in")
    bpe = ["--bpe sentencepiece --sentencepiece-model", tree_data / "sentencepiece.de.model"]
    cut = interactive(tree_data, tree_checkpoint, tmp_path / "in", *bpe)
    assert column(raw, "S") == ["Der Hund schläft.", ""]
    assert column(raw, "H") == column(cut, "H") and len(column(raw, "H")) == 2


def test_score_reference_finds_a_tree_where_the_split_has_none(corpus, tree_checkpoint, tmp_path):
    text = shutil.copytree(corpus, tmp_path / "text", ignore=shutil.ignore_patterns("test.en.tree"))
    data = preprocess(text, tmp_path / "data", "--target-trees --vocab-size 300")
    flags = ["--score-reference --print-alignment soft --tree-output", tmp_path / "trees"]
    out = generate(data, tree_checkpoint, *flags)
    assert column(out, "D") == lines(corpus / "test.en")
    ours, gold = (read_trees(path) for path in (tmp_path / "trees", corpus / "test.en.tree"))
    assert [tree.words for tree in ours] == [tree.words for tree in gold]
    weights = [float(w) for w in column(out, "A")[0].split()[0].split(",")]
    assert sum(weights) == pytest.approx(1, abs=1e-3)


def test_seq2drnn_attn_learns_and_its_control_learns_no_syntax(corpus, tree_data, tmp_path):
    flags = "--arch seq2drnn_attn_small --criterion tree_cross_entropy --validate-interval 9"
    real = train(tree_data, tmp_path / "real", flags, "--max-epoch 4")
    control = train(tree_data, tmp_path / "balanced", flags, "--max-epoch 1 --syntax-control")
    labels = {}
    runs = ("sum", real, ""), ("head", real, "--tree-beam 0"), ("control", control, "")
    for name, checkpoint, search in runs:
        output = generate(tree_data, checkpoint, search, "--tree-output", tmp_path / name)
        texts = column(output, "D")
        trees = [*read_trees(tmp_path / name)]
        assert ["".join(tree.words) for tree in trees] == ["".join(x.split()) for x in texts]
        labels[name] = {node.label for tree in trees for node in tree.nodes}
        assert (
            name == "control"
            or sacrebleu.corpus_chrf(texts, [lines(corpus / "test.en")]).score > 40
        )
    assert {"S", "NP", "VP", "DT"} <= labels["sum"] & labels["head"]
    assert labels["control"] <= {"X", "XX"}


def test_validation_bleu_picks_the_best_checkpoint_and_equals_generates(
    tree_data, tree_checkpoint, tmp_path
):
    search = json.dumps({"beam": 2, "max_len_b": 40})
    flags = f"--eval-bleu --eval-bleu-args '{search}' --best-checkpoint-metric bleu"
    short = "--train-subset test --max-epoch 3 --finetune-from-model", tree_checkpoint
    train(tree_data, tmp_path, SMALL, flags, "--maximize-best-checkpoint-metric", *short)
    best = tmp_path / "checkpoint_best.pt"
    bleu = checkpoint_utils.load_checkpoint_to_cpu(str(best))["extra_state"]["best"]
    out = generate(tree_data, best, "--gen-subset valid --beam 2 --scoring sacrebleu")
    assert bleu > 0 and f"BLEU = {bleu:.2f}" in out


def test_validation_bleu_of_chinese_uses_its_tokeniser_as_score_does(tmp_path):
    ours = ["一只狗在草地上跑。", "男人在2019年买了iPhone。"]
    theirs = ["一只狗在田野上跑。", "这个男人在2019年买了一部iPhone。"]
    for name, texts in {"x.de": "abcd", "x.zh": ours + theirs, "ours": ours, "ref": theirs}.items():
        (tmp_path / name).write_bytes("\n".join(texts).encode())
    files = "--trainpref", tmp_path / "x", "--destdir", tmp_path / "data"
    run("fairseq-syntax", "preprocess -s de -t zh", *files)
    scores = set()
    for validation, scoring in ("", ""), ("--eval-bleu-tokenizer char", "--tokenize char"):
        task, _ = build(tmp_path / "data", LSTM, "--eval-bleu", validation)
        ids = [torch.tensor(task.vocabularies.target.line(text)) for text in ours + theirs]
        bleu = score_batch(task, ids[:2], collate_tokens(ids[2:], task.tgt_dict.pad())).score
        files = tmp_path / "ours", "--ref", tmp_path / "ref"
        scored = json.loads(run("fairseq-syntax", "score --json", *files, scoring))
        assert 30 < bleu == pytest.approx(scored["bleu"])
        scores.add(bleu)
    assert len(scores) == 2


def test_empty_validation_lines_keep_their_place(corpus, tmp_path):
    folder = shutil.copytree(corpus, tmp_path / "corpus")
    for suffix in ("de", "en", "en.tree"):
        path = folder / f"valid.{suffix}"
        path.write_bytes(b"\n" + path.read_bytes())
    data = preprocess(folder, tmp_path / "data", "--target-trees")
    checkpoint = train(data, tmp_path, SMALL, "--max-update 1 --batch-size-valid 1")
    out = generate(data, checkpoint, "--gen-subset valid --score-reference --batch-size 1")
    assert column(out, "D") == lines(folder / "valid.en")


def test_the_wrong_criterion_data_or_company_is_refused(
    corpus, tree_data, tree_checkpoint, tmp_path
):
    with pytest.raises(InputError, match="needs --criterion tree_cross_entropy, not cross_entropy"):
        train(tree_data, tmp_path, "--arch seq2drnn_small")
    with pytest.raises(InputError, match="tree_cross_entropy needs a tree model"):
        train(tree_data, tmp_path, LSTM, "--criterion tree_cross_entropy")
    with pytest.raises(InputError, match="preprocess --target-trees"):
        train(preprocess(corpus, tmp_path / "plain"), tmp_path, SMALL)
    with pytest.raises(InputError, match="cannot mix"):
        generate(tree_data, f"{tree_checkpoint}:{train(tree_data, tmp_path, LSTM)}")
    with pytest.raises(InputError, match="--task syntax_translation"):
        generate(tree_data, tree_checkpoint, "--task translation")
    with pytest.raises(InputError, match="no split named 'dev'"):
        generate(tree_data, tree_checkpoint, "--gen-subset dev")


@pytest.mark.parametrize("name", ["dict.de.txt", "dict.en.txt", "phrases.en.txt", "tags.en.txt"])
def test_a_reordered_vocabulary_is_refused_by_name(tree_data, tree_checkpoint, tmp_path, name):
    data = shutil.copytree(tree_data, tmp_path / "data")
    (data / name).write_bytes("\n".join(reversed(lines(data / name))).encode())
    with pytest.raises(InputError, match=f"{re.escape(name)} in the data folder is not the one"):
        generate(data, tree_checkpoint)


def test_resuming_on_other_data_ends_with_a_message_and_no_traceback(
    corpus, tree_checkpoint, tmp_path
):
    data = preprocess(corpus, tmp_path / "data", "--target-trees --vocab-size 200")
    flags = [SMALL, "--restore-file", tree_checkpoint, "--save-dir", tmp_path]
    done = spawn("fairseq-train", data, *PLUGIN, TRAINING, *flags)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "error: dict.de.txt in the data folder is not the one" in done.stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("seq2drnn", (256, 2, False, False)),
        ("seq2drnn_small", (128, 1, False, False)),
        ("seq2drnn_sync", (256, 2, True, True)),
        ("seq2drnn_sync_small", (128, 1, True, True)),
        ("seq2drnn_small --word-context on", (128, 1, False, True)),
        ("seq2drnn_sync_small --word-context off --decoder-layers 2", (128, 2, True, False)),
    ],
)
def test_a_flag_beats_a_preset_which_beats_a_default(tree_data, flags, expected):
    decoder = build(tree_data, TREE, flags)[1].decoder
    lstm = decoder.ancestral.lstm
    switches = decoder.syntactic_connection, decoder.words is not None
    assert (lstm.hidden_size, lstm.num_layers, *switches) == expected


@pytest.mark.parametrize("family", ["sgbd", "sgb_seq2drnn", "seq2drnn_transformer"])
def test_the_other_presets_differ_and_give_way_to_flags(graph_data, family):
    def shape(flags):
        model = build(graph_data, "--decoder-ffn-embed-dim 8 --arch", flags)[1]
        layers = [m for name, m in model.decoder.named_modules() if name.endswith(".fc1")]
        return len(layers), *layers[0].weight.shape

    assert shape(f"{family} --decoder-embed-dim 16") == (6, 8, 16)
    assert shape(f"{family}_small") == (2, 8, 256)


def test_flags_that_shape_no_weight_come_back_from_a_checkpoint(graph_data, tmp_path):
    flags = "--syntactic-connection off --graph-control chain --decoder-attention-heads 2"
    short = f"{SGB_SIZES} --max-update 1 --disable-validation"
    checkpoint = train(graph_data, tmp_path, TREE, "sgb_seq2drnn_small", flags, short)
    [model], _ = checkpoint_utils.load_model_ensemble([str(checkpoint)])
    heads = {m.num_heads for m in model.decoder.modules() if hasattr(m, "num_heads")}
    assert (model.decoder.syntactic_connection, model.encoder.edges, heads) == (False, "chain", {2})


def test_validate_runs_on_a_tree_checkpoint(tree_data, tree_checkpoint, caplog):
    caplog.set_level("INFO")
    run("fairseq-validate", tree_data, *PLUGIN, "--path", tree_checkpoint, "--batch-size 8 --cpu")
    accuracy = re.search(r"leaf_accuracy (\S+)", caplog.text)
    assert float(accuracy[1]) > 80
