"""The tree decoder on a Transformer and on BERT with graph attention."""

import shutil

import pytest
import torch
from fairseq.checkpoint_utils import load_model_ensemble_and_task
from support.commands import (
    SGB_SIZES,
    TRANSFORMER,
    build,
    column,
    export,
    generate,
    lines,
    train,
    written_trees,
)

import fairseq_syntax
from fairseq_syntax.analysis.inspection.sentence import inspect_sentence
from fairseq_syntax.syntax.conllu import read_graphs

TREE = "--criterion tree_cross_entropy --tree-hidden-size 12 --arch"
SGB_TREE = f"{TREE} sgb_seq2drnn_small {SGB_SIZES}"
WARM = f"{TREE} seq2drnn_transformer --init-from-transformer"
VARIANT = (
    "--encoder-normalize-before --decoder-normalize-before --decoder-learned-pos "
    "--layernorm-embedding --activation-fn gelu --share-decoder-input-output-embed"
)


@pytest.fixture(scope="module")
def stock(tree_data, tmp_path_factory):
    return train(tree_data, tmp_path_factory.mktemp("stock"), TRANSFORMER, VARIANT, "--lr 0.05")


@pytest.mark.parametrize("flags", [VARIANT, ""], ids=["variant", "default"])
def test_a_warm_start_has_the_transformers_word_probabilities(tree_data, stock, tmp_path, flags):
    stock = stock if flags else train(tree_data, tmp_path, TRANSFORMER, "--task translation")
    task, model = build(tree_data, WARM, stock)
    (theirs,), _, _ = load_model_ensemble_and_task([str(stock)])
    task.load_dataset("valid")
    sample = task.dataset("valid").collater([task.dataset("valid")[index] for index in range(6)])
    with torch.no_grad():
        ((rows, table),) = model.eval()(sample["net_input"], sample["trees"], logits=True).words
        expected = theirs.eval()(**sample["net_input"])[0][sample["target"] > 2]
    torch.testing.assert_close(rows @ table.t(), expected, atol=1e-4, rtol=1e-4)


def test_a_warm_started_model_resumes_and_decodes_without_the_transformer(
    tree_data, stock, tmp_path
):
    stock = shutil.copy(stock, tmp_path / "stock.pt")
    flags = [WARM, stock]
    train(tree_data, tmp_path, *flags, "--max-update 2")
    stock.unlink()
    checkpoint = train(tree_data, tmp_path, *flags, "--max-update 3")
    assert len(column(generate(tree_data, checkpoint, "--max-len-b 8"), "D")) == 12


def test_syntax_on_both_sides_from_training_to_an_exported_folder(corpus, graph_data, tmp_path):
    flags = "--freeze-bert --max-epoch 2 --bert-cache"
    checkpoint = train(graph_data, tmp_path, SGB_TREE, flags, tmp_path / "cache")
    trees = tmp_path / "trees"
    output = generate(graph_data, checkpoint, "--print-alignment --tree-output", trees)
    assert len(set(column(output, "D", 1))) == 12
    for source, pairs in zip(column(output, "S"), column(output, "A")):
        assert all(int(pair.split("-")[0]) < len(source) for pair in pairs.split())

    model = fairseq_syntax.load(export(checkpoint, graph_data, tmp_path / "model"))
    graphs = [*read_graphs(corpus / "test.de.conllu")]
    assert [r.tree for r in model.translate(graphs, max_len_b=40)] == written_trees(trees)
    assert model.translate(graphs[3], max_len_b=40).text == column(output, "D")[3]
    inspected = inspect_sentence(model, graphs[3], max_len_b=40)
    assert inspected.text == column(output, "D")[3] and inspected.graph.words == [*graphs[3].words]
    assert inspected.attention.weights.shape[1] == len(inspected.attention.source)
    assert inspected.attention.weights.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert inspected.figure().axes
    references = lines(corpus / "test.en")
    assert [r.text for r in model.translate(graphs, translation=references)] == references
