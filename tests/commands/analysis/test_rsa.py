"""RSA against scipy, and the command on plain BERTs and exported models."""

import json
from dataclasses import replace

import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr
from support.commands import SGB_SIZES, TRANSFORMER, export, run, train
from support.tiny.bert import build_bert
from support.tiny.random_graphs import write_graphs

from fairseq_syntax.analysis.bert_reader import BertReader
from fairseq_syntax.analysis.rsa import similarity as analysis
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph


def rsa(*args):
    return run("fairseq-syntax", "rsa", *args, "--cpu")


def reference(first, second):
    return pearsonr(1 - pdist(first.double(), "cosine"), 1 - pdist(second.double(), "cosine"))[0]


def trained(data, folder, flags):
    return export(train(data, folder, flags), data, folder / "model")


@pytest.fixture(scope="module")
def stimuli(corpus):
    return corpus / "valid.de.conllu"


@pytest.mark.parametrize("offset", [0, 30])  # A BERT's vectors lie in a narrow cone.
def test_blockwise_sums_equal_scipy(offset):
    torch.manual_seed(0)
    first = torch.randn(600, 12)
    first, second = first + offset, first[:, :7] + torch.randn(600, 7) + offset
    groups = [range(600), range(1, 600, 7), [0, 300, 599]]
    expected = [reference(first[[*rows]], second[[*rows]]) for rows in groups]
    members = torch.stack([torch.isin(torch.arange(600), torch.tensor(g)) for g in groups], dim=1)
    found = analysis.correlate_similarities(first, second, members)
    assert found.tolist() == pytest.approx(expected, abs=1e-6)


def test_the_worst_sentences_by_relation_equal_scipy(corpus, bert, stimuli, tmp_path):
    (tmp_path / "xlmr").mkdir()
    other_bert = build_bert(tmp_path / "xlmr", corpus / "train.de", "xlm-roberta", seed=1)
    graphs = [*read_graphs(stimuli)]
    path = write_graphs(tmp_path / "in.conllu", [Graph(), *graphs])
    scores = tmp_path / "scores"
    scores.write_text("-99\r\n" + "".join(f"{-n}\r\n" for n in range(24)), encoding="utf-8-sig")
    flags = "--worst 16 --min-group 6 --json --scores"
    results = json.loads(rsa(bert, other_bert, path, flags, scores))

    worst = graphs[-16:]
    readers = (BertReader.load(str(name), "cpu") for name in (bert, other_bert))
    first, second = (reader.sentence_vectors(worst) for reader in readers)
    held = [{name.split(":")[0] for name in graph.relations} - {"root"} for graph in worst]
    members = {name: [i for i in range(16) if name in held[i]] for name in set().union(*held)}
    small = {name: len(rows) for name, rows in members.items() if len(rows) < 6}
    assert results["too_small"] == small != {} and "fewer than 6" in results["notes"][0]
    assert results["relations"].keys() == members.keys() - small.keys()
    for name, group in (results["relations"] | {"all": results["all"]}).items():
        rows = members.get(name, [*range(16)])
        expected = [reference(a[rows], b[rows]) for a, b in zip(first, second)]
        assert group == {"count": len(rows), "similarity": pytest.approx(expected, abs=1e-4)}
    assert not results["identical"]


def test_exported_models_against_the_pretrained_bert(graph_data, bert, stimuli, tmp_path):
    flags = f"{SGB_SIZES} --arch sgbc_small --max-update 2 --disable-validation"
    frozen = trained(graph_data, tmp_path / "frozen", f"{flags} --freeze-bert --bert-layers 1")
    results = json.loads(rsa(frozen, bert, stimuli, "--json -o", tmp_path))
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {"rsa-layers", "rsa-relations"}
    assert results["identical"] and results["all"]["similarity"] == pytest.approx([1, 1])
    assert (
        "identical vectors" in results["notes"][0] and "have 1 and 2 layers" in results["notes"][1]
    )

    tuned = trained(
        graph_data, tmp_path / "tuned", f"{flags} --optimizer grouped_adam --bert-lr-scale 1"
    )
    results = json.loads(rsa(tuned, bert, stimuli, "--json"))
    assert not results["identical"] and all(0 < r < 0.9999 for r in results["all"]["similarity"])


def test_equal_sentences_have_no_r_and_odd_relations_stay_text(bert, stimuli, tmp_path):
    graph = next(read_graphs(stimuli))
    graph = replace(graph, relations=(r"$\x$<b>",) * len(graph.words))
    table = rsa(bert, bert, write_graphs(tmp_path / "in", [graph] * 10), "-o", tmp_path)
    assert "r is undefined" in table and r"$\x$<b>" in table
    assert json.loads((tmp_path / "results.json").read_text())["all"]["similarity"] == [None] * 3


def test_mistakes_are_named(graph_data, bert, stimuli, tmp_path, monkeypatch):
    (short := tmp_path / "short").write_text("1\n2\n")
    (scores := tmp_path / "scores").write_text("1\n" * 24)
    stock = trained(graph_data, tmp_path / "stock", f"{TRANSFORMER} --disable-validation")
    monkeypatch.setattr(analysis, "MAX_STIMULI", 20)
    few = ["--scores", scores, "--worst 5"]
    for model, flags, message in [
        (bert, ["--worst 5"], "--worst needs --scores"),
        (bert, ["--scores", short], "has 24 sentences and .*short has 2"),
        (bert, ["--scores", scores, "--worst 2"], "from 3 to 20 sentences"),
        (bert, [], "from 3 to 20 sentences"),
        (stock, few, "has no BERT"),
        (stock / "model.pt", few, "export turns a checkpoint into a model"),
        (graph_data, few, "is not a model folder"),
        (tmp_path, few, "cannot load"),
    ]:
        with pytest.raises(SystemExit, match=message):
            rsa(model, bert, stimuli, *flags)
