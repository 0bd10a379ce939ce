"""UAS and LAS, against the CoNLL 2018 shared task's own script."""

import json
import random
from dataclasses import replace

import pytest
from commands import run
from random_graphs import make_graph, random_heads, write_graphs
from udtools import udeval

from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Token


def las(*arguments):
    return json.loads(run("fairseq-syntax", "las", *arguments, "--json"))


def assert_as_the_script(gold, test):
    ours = las(gold, test)
    theirs = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold, test)))
    for name in ("Words", "UPOS", "UAS", "LAS"):
        assert ours[name.lower()] == pytest.approx(100 * theirs[name].f1)
    assert 0 < ours["las"] < ours["uas"] < 100
    return ours


def guessed(rng, graph):
    guess = make_graph(rng, random_heads(rng, len(graph.words)))
    relations = tuple(relation.replace(":tmod", ":agent") for relation in guess.relations)
    return replace(graph, heads=guess.heads, relations=relations, tags=guess.tags)


@pytest.fixture
def golds():
    rng = random.Random(0)
    return [make_graph(rng, random_heads(rng, rng.randint(2, 6))) for _ in range(200)]


def test_scores_on_the_gold_words(golds, tmp_path):
    rng = random.Random(1)
    test = write_graphs(tmp_path / "test", [guessed(rng, graph) for graph in golds])
    assert assert_as_the_script(write_graphs(tmp_path / "gold", golds), test)["words"] == 100


def test_scores_where_the_parser_cut_other_words(golds, tmp_path):
    def recut(graph):
        (text, _, space_after), *others = graph.tokens
        tokens = (Token(text[0], 1, False), Token(text[1:], 1, space_after), *others)
        return replace(graph, words=tuple(token.text for token in tokens), tokens=tokens)

    rng = random.Random(2)
    test = write_graphs(tmp_path / "test", [guessed(rng, recut(graph)) for graph in golds])
    assert assert_as_the_script(write_graphs(tmp_path / "gold", golds), test)["words"] < 90


def test_scores_on_a_real_treebank(real_data, tmp_path):
    rng, gold = random.Random(3), real_data / "pud/de_pud-ud-test.conllu"
    assert_as_the_script(
        gold, write_graphs(tmp_path / "test", [guessed(rng, g) for g in read_graphs(gold)])
    )


def test_other_sentences_are_left_out_and_other_files_are_refused(golds, tmp_path):
    gold, other = write_graphs(tmp_path / "gold", golds), make_graph(random.Random(), [0], ["x"])
    scores = las(gold, write_graphs(tmp_path / "test", [other, *golds[1:]]))
    assert (scores["las"], scores["left_out"]) == (100, [1])
    with pytest.raises(SystemExit, match="test, line 1: this is not the text of its sentence"):
        las(gold, write_graphs(tmp_path / "test", [other] * len(golds)))
    with pytest.raises(SystemExit, match="differ in length"):
        las(gold, write_graphs(tmp_path / "test", golds[1:]))
