"""The probe: its word vectors, parts and scores against slow references, and the command."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
import transformers
from support.commands import run
from support.tiny.bert import WINDOW
from support.tiny.random_graphs import write_graphs

from fairseq_syntax.analysis.bert_reader import BertReader
from fairseq_syntax.analysis.probe.data import encode_parts, read_parts
from fairseq_syntax.analysis.probe.experiment import relation_scores
from fairseq_syntax.analysis.probe.model import EdgeProbe
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph

CPU = "cpu"
QUICK = "--layers 1 --heads 1 --dim 8 --epochs 2 --json"


def probe(path, bert, *flags):
    return run("fairseq-syntax", "probe", path, "--bert", bert, "--cpu", *flags)


def relabel(graph, rename):
    return replace(graph, relations=tuple(map(rename, graph.relations)))


@pytest.fixture(scope="module")
def graphs(corpus):
    return [*read_graphs(corpus / "train.de.conllu")][:200]


def test_vectors_equal_bert_run_on_one_sentence_at_a_time(graphs, bert):
    reader = BertReader.load(str(bert), CPU)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    model = transformers.AutoModel.from_pretrained(bert)
    words, sentences = reader.word_vectors(graphs), reader.sentence_vectors(graphs)
    checked = 0
    for index, graph in list(enumerate(graphs))[::5]:
        encoding = tokenizer(list(graph.words), is_split_into_words=True)
        ids = [tokenizer.cls_token_id, *encoding.input_ids, tokenizer.sep_token_id]
        if len(ids) <= WINDOW:
            layers = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
            states, owners = torch.cat(layers)[:, 1:-1], torch.tensor(encoding.word_ids())
            means = [states[-1, owners == word].mean(dim=0) for word in range(len(graph.words))]
            assert torch.allclose(words[index], torch.stack(means), atol=1e-4)
            assert torch.allclose(sentences[:, index], states.mean(dim=1), atol=1e-4)
            checked += 1
    assert checked > 10


def test_a_sentence_longer_than_the_window_is_read_whole(graphs, bert):
    long = Graph.chain(word for graph in graphs[:20] for word in graph.words)
    changed = Graph.chain([*long.words[:-1], "Hund"])
    first, second, _ = BertReader.load(str(bert), CPU).word_vectors([long, changed, graphs[0]])
    assert len(first) == len(long.words) > 2 * WINDOW
    assert torch.allclose(first[0], second[0]) and not torch.allclose(first[-1], second[-1])


def test_parts_are_disjoint_and_edges_carry_their_relations(bert, graphs, tmp_path, caplog):
    numbered = [replace(graph, text=str(number)) for number, graph in enumerate(graphs)]
    path = write_graphs(tmp_path / "all", [Graph(), Graph.chain("abc"), *numbered])
    parts = read_parts(path, None, None, seed=1)
    assert "no edge or no parse: 2" in caplog.text
    assert [len(part) for part in parts.values()] == [160, 20, 20]
    assert len({graph.text for part in parts.values() for graph in part}) == 200

    encoded, names = encode_parts(parts, BertReader.load(str(bert), CPU))
    for graph, data in zip(parts["test"], encoded["test"], strict=True):
        assert data.num_edges == len(graph.words) - graph.heads.count(0)
        for (head, word), label in zip(data.edge_index.T.tolist(), data.y):
            assert graph.heads[word] == head + 1
            assert graph.relations[word].split(":")[0] == names[label]


def test_f1_equals_the_harmonic_mean_of_precision_and_recall():
    torch.manual_seed(0)
    gold, predicted = torch.randint(0, 4, (200,)), torch.randint(1, 5, (200,))
    scores = relation_scores(predicted, gold, "abcdef")
    assert sorted(scores) == [*"abcd"] and scores["a"].f1 == 0
    for label, name in enumerate("bcd", 1):
        precision = (gold[predicted == label] == label).float().mean()
        recall = (predicted[gold == label] == label).float().mean()
        assert scores[name].f1 == pytest.approx(200 / (1 / precision + 1 / recall))
        assert scores[name].count == (gold == label).sum()


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_an_edge_sees_as_many_words_further_as_there_are_layers(layers):
    torch.manual_seed(0)
    words = torch.randn(6, 5, requires_grad=True)
    chain = torch.stack([torch.arange(5), torch.arange(1, 6)])
    EdgeProbe(5, 3, 16, layers, 2).eval()(words, chain)[0].sum().backward()
    assert words.grad.any(dim=1).tolist() == [word < 2 + layers for word in range(6)]


def test_probes_learn_and_shuffled_labels_fall_to_the_majority_class(graphs, bert, tmp_path):
    train = write_graphs(tmp_path / "a", graphs[:140])
    test = write_graphs(tmp_path / "b", graphs[140:])
    flags = "--layers 1 2 --heads 2 --dim 32 --epochs 5 --lr 1e-6 0.02 --figure-format svg"
    table = probe(train, bert, "--test", test, flags, "-o", tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    best, majority = results["gat"][results["best"]], results["majority"]["accuracy"]

    counts = Counter(r.split(":")[0] for g in graphs[140:] for r in g.relations if r != "root")
    assert {name: score["count"] for name, score in results["relations"].items()} == counts
    assert majority == pytest.approx(100 * max(counts.values()) / counts.total())
    assert results["shuffled"]["accuracy"] == pytest.approx(majority, abs=4)
    assert min(best["accuracy"], results["no_gat"]["accuracy"]) > majority + 25
    assert best["valid_accuracy"] == max(score["valid_accuracy"] for score in results["gat"])
    assert best["lr"] == 0.02 and results["relations"] == best["relations"]
    assert f"{best['layers']}L 2H*" in table and f"{best['accuracy']:.1f}" in table
    assert {p.stem for p in tmp_path.glob("out/*.svg")} == {"probe-layers", "probe-relations"}


def test_the_test_part_chooses_nothing_and_its_new_relations_score_0(graphs, bert, tmp_path):
    train, odd = write_graphs(tmp_path / "train.conllu", graphs[:40]), r"$\x$<script>"
    tests = graphs[40:50], [relabel(graph, lambda _: f"{odd}:pass") for graph in graphs[50:60]]
    flags = [QUICK, "--layers 1 2 --test"]
    first = json.loads(probe(train, bert, *flags, write_graphs(tmp_path / "a", tests[0])))
    second = probe(train, bert, *flags, write_graphs(tmp_path / "b", tests[1]), "-o", tmp_path)
    second = json.loads(second)
    assert [(name, score["f1"]) for name, score in second["relations"].items()] == [(odd, 0)]
    for a, b in zip(first["gat"], second["gat"], strict=True):
        assert (a["epoch"], a["valid_accuracy"]) == (b["epoch"], b["valid_accuracy"])


@pytest.mark.parametrize(
    ("choose", "flags", "message"),
    [
        (lambda graphs: [], "", "in.conllu has no parsed sentence"),
        (lambda graphs: graphs[:9], "", "too small to split: it has 9"),
        (lambda graphs: [Graph(), relabel(graphs[0], lambda _: "_")], "", "line 4: .* no relation"),
        (list, "--heads 3", "--heads must divide --dim"),
        (list, "--lr nan", "--lr must be above 0"),
        (list, "--bert-layers 3", "--bert-layers 3: this BERT has 2"),
    ],
)
def test_mistakes_are_named(graphs, bert, tmp_path, choose, flags, message):
    with pytest.raises(SystemExit, match=message):
        probe(write_graphs(tmp_path / "in.conllu", choose(graphs[:10])), bert, flags)
