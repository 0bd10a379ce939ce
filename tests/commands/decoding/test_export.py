"""Raw text in, by every way there is, from a model folder that has lost everything around it."""

import json
import os
import shutil

import pytest
import torch
from fairseq.checkpoint_utils import load_checkpoint_to_cpu
from fairseq.models.transformer import TransformerModel
from support.commands import (
    REPOSITORY,
    SGB_SIZES,
    TRANSFORMER,
    column,
    export,
    generate,
    interactive,
    lines,
    preprocess,
    run,
    spawn,
    train,
    translate,
)
from support.small_corpus import write

import fairseq_syntax
from fairseq_syntax.models.sgb.model import SGBModel
from fairseq_syntax.syntax.conllu import read_graphs


def assert_same(results, output):
    assert [result.text for result in results] == column(output, "D")
    scores = [float(score) for score in column(output, "D", 1)]
    assert [result.score for result in results] == pytest.approx(scores, abs=1e-3)


def test_a_graph_model_from_two_text_files_to_a_moved_offline_folder(
    corpus, bert, stanza_models, tmp_path
):
    old = tmp_path / "old"
    shutil.copytree(corpus, old, ignore=shutil.ignore_patterns("*.conllu", "*.tree"))
    own_bert = shutil.copytree(bert, old / "bert")
    constituents = shutil.ignore_patterns("constituency.pt", "pretrain.pt")
    parser = shutil.copytree(stanza_models, old / "parser", ignore=constituents)
    for split in ("train", "valid", "test"):
        files = [old / f"{split}.de", "-o", old / f"{split}.de.conllu"]
        flags = f"--lang de --kind dependencies --parser stanza --parser-model '{parser}'"
        run("fairseq-syntax", "parse", *files, flags)
    data = preprocess(old, old / "data", "--source-graphs --vocab-size 300 --bert", own_bert)
    flags = "--arch sgbd_small --optimizer grouped_adam --gat-edge-labels on --max-epoch 2"
    checkpoint = train(data, old, SGB_SIZES, flags)
    shutil.rmtree(own_bert)

    text = corpus / "test.de"
    expected = generate(data, checkpoint)
    assert len(set(column(expected, "D", 1))) == 12
    typed = interactive(data, checkpoint, text, "--buffer-size 7 --batch-size 3")
    assert column(typed, "D") == column(expected, "D")
    model = export(checkpoint, data, old / "model").rename(tmp_path / "moved é")
    parses = (old / "test.de.conllu").rename(tmp_path / "test.conllu")
    shutil.rmtree(old)

    translator = fairseq_syntax.load(model)
    assert_same(translator.translate(lines(text), max_len_b=40), expected)
    assert_same(translator.translate(list(read_graphs(parses)), max_len_b=40), expected)
    assert_same(SGBModel.from_pretrained(model).translate(lines(text), max_len_b=40), expected)
    assert column(interactive(model, model / "model.pt", text), "D") == column(expected, "D")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    done = spawn("fairseq-syntax", "translate", model, text, "--max-len-b 40", env=offline)
    assert done.stdout.splitlines() == column(expected, "D"), done.stderr
    assert "last_optimizer_state" not in load_checkpoint_to_cpu(str(model / "model.pt"))


def test_translate_gives_one_line_for_each_line_of_standard_input(tree_model):
    typed = "\ufeffDer Hund schläft.\r\n\r\n  \nDer\u2028Hund\nDer Hund schläft."
    environment = os.environ | {"LC_ALL": "C"}
    flags = "--format json --max-len-b 20"
    done = spawn("fairseq-syntax", "translate", tree_model, flags, input=typed, env=environment)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [bool(record["text"]) for record in records] == [True, False, False, True, True]
    assert records[0]["tree"] == records[4]["tree"] and records[1]["tree"] == "(ROOT)"
    assert done.stderr == ""


def test_a_stock_model_is_exported_and_used_the_same_way(corpus, tree_data, tmp_path):
    checkpoint = train(tree_data, tmp_path, TRANSFORMER, "--task translation --max-update 9")
    model, sentences = export(checkpoint, tree_data, tmp_path / "model"), lines(corpus / "test.de")
    expected = generate(tree_data, checkpoint)
    results = fairseq_syntax.load(model).translate(sentences, max_len_b=40)
    assert_same(results, expected)
    assert results[0].tree is None
    stock = TransformerModel.from_pretrained(str(model)).eval()
    assert stock.translate(sentences, max_len_b=40) == column(expected, "D")
    with pytest.raises(SystemExit, match="needs a tree model"):
        translate(model, corpus / "test.de", "--format tree")

    term = "gardenman"  # Terms are raw text, and this one takes two pieces.
    typed, flags = write(tmp_path / "typed", [f"Hund\t{term}"]), "--constraints --max-len-b 9"
    (printed,) = column(interactive(tree_data, checkpoint, typed, flags), "D")
    assert f" {term}" in f" {printed}" and f" {term}" in f" {translate(model, typed, flags)[0]}"


def test_a_model_folder_holds_no_private_path(
    tagger, pipeline, graph_data, tmp_path_factory, tmp_path
):
    flags = "--arch sgbc_small --max-update 1 --disable-validation"
    graph = export(train(graph_data, tmp_path, SGB_SIZES, flags), graph_data, tmp_path / "model")
    data = pipeline("sentencepiece") / "data"
    stock = export(train(data, tmp_path / "run", TRANSFORMER), data, tmp_path / "stock")
    for path in (*graph.iterdir(), *stock.iterdir(), *(tagger / "model").iterdir()):
        for private in (tmp_path_factory.getbasetemp().parent, REPOSITORY):
            assert os.fsencode(private) not in path.read_bytes(), path
    assert fairseq_syntax.load(graph).models and fairseq_syntax.load(stock).translate("Hund")


def test_mistakes_are_named_and_leave_nothing(
    corpus, tree_checkpoint, tree_data, tree_model, tmp_path
):
    other = preprocess(corpus, tmp_path / "other", "--target-trees --vocab-size 200")
    with pytest.raises(SystemExit, match=r"dict\.de\.txt in the data folder is not the one"):
        export(tree_checkpoint, other, tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
    with pytest.raises(SystemExit, match="is not empty"):
        export(tree_checkpoint, tree_data, other)
    with pytest.raises(SystemExit, match="is not a model folder"):
        translate(other)
    with pytest.raises(SystemExit, match="pass --input-format conllu"):
        translate(tree_model, corpus / "test.de.conllu", "--input-format text")
    torch.save([1], tmp_path / "list.pt")
    (tmp_path / "cut.pt").write_bytes(tree_checkpoint.read_bytes()[:999])
    for name in ("list.pt", "cut.pt", "missing.pt"):
        with pytest.raises(SystemExit, match=name):
            export(tmp_path / name, tree_data, tmp_path / "model")


@pytest.mark.parametrize("name", ["exp-2026-12-26T10:07", "${a} \\${b}", "a,b 模型", "x" * 250])
def test_a_folder_may_have_any_name(tree_data, tree_checkpoint, model, tmp_path, name):
    data = shutil.copytree(tree_data, tmp_path / "data" / name)
    named = fairseq_syntax.load(export(tree_checkpoint, data, tmp_path / name))
    assert named.translate("Der Mann.") == model.translate("Der Mann.")
