"""UAS and LAS, against the CoNLL 2018 shared task's own script."""

import json
import random
from dataclasses import replace

import pytest
from support.commands import run
from support.tiny.random_graphs import make_graph, random_heads, write_graphs
from udtools import udeval

from fairseq_syntax.syntax.graph import Graph, Token, join_tokens


def las(*arguments):
    return json.loads(run("fairseq-syntax", "las", *arguments, "--json"))


def assert_as_the_script(gold, test):
    ours = las(gold, test)
    theirs = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold, test)))
    for name in ("Words", "UPOS", "UAS", "LAS"):
        assert ours[name.lower()] == pytest.approx(100 * theirs[name].f1)
    return ours["las"]


@pytest.fixture
def golds():
    rng = random.Random(0)
    return [make_graph(rng, random_heads(rng, rng.randint(2, 6))) for _ in range(200)]


def random_parses(rng, text):
    """Any cut of the text into sentences, tokens and words. Some words do not spell their token."""
    graphs, tokens, words = [], [], []
    while text:
        size = rng.randint(1, 3)
        token, text = text[:size], text[size:]
        parts = [token]
        if rng.random() < 0.3:
            parts = rng.choices([token, token[0], token[-1], "a", "B", "ab"], k=rng.randint(2, 3))
        tokens.append(Token(token, len(parts), rng.random() < 0.7))
        words += parts
        if not text or rng.random() < 0.25:
            graph = make_graph(rng, random_heads(rng, len(words)), words)
            graphs.append(replace(graph, tokens=tuple(tokens), text=join_tokens(tokens)))
            tokens, words = [], []
    return graphs


def test_scores_on_any_tokens_multiword_tokens_and_sentence_ends(tmp_path):
    rng, seen = random.Random(4), set()
    for _ in range(150):
        text = "".join(rng.choices("abB", k=rng.randint(1, 60)))
        files = [write_graphs(tmp_path / name, random_parses(rng, text)) for name in "gt"]
        seen.add(assert_as_the_script(*files))
    assert len(seen) > 20


def test_a_multiword_token_that_is_left_whole_matches_neither_of_its_words(tmp_path):
    whole = Graph.chain(["Er", "ist", "im", "Haus"])
    tokens = tuple(token._replace(size=1 + (token.text == "im")) for token in whole.tokens)
    gold = replace(Graph.chain(["Er", "ist", "in", "dem", "Haus"]), tokens=tokens)
    scores = las(write_graphs(tmp_path / "gold", [gold]), write_graphs(tmp_path / "test", [whole]))
    assert (scores["words"], scores["las"]) == pytest.approx((200 * 3 / 9, 200 * 2 / 9))


def test_joined_shards_are_put_in_order_and_blank_sentences_are_no_words(golds, tmp_path):
    gold = write_graphs(tmp_path / "gold", [Graph(), *golds])
    blocks = gold.read_text("utf-8").split("\n\n")[:-1]
    (tmp_path / "test").write_text("\n\n".join(blocks[::2] + blocks[1::2]), "utf-8")
    scores = las(gold, tmp_path / "test")
    assert (scores["las"], scores["left_out"]) == (100, [1])


def test_parses_of_another_text_are_refused(golds, tmp_path):
    gold, other = write_graphs(tmp_path / "gold", golds), make_graph(random.Random(), [0], ["x"])
    for graphs, message in (
        ([other, *golds[1:]], "gold, line 1 has 'w0w1.*test, line 1 has 'x"),
        ([*golds[:120], *[Graph()] * 80], "test ends; every sentence needs a parse"),
    ):
        with pytest.raises(SystemExit, match=message):
            las(gold, write_graphs(tmp_path / "test", graphs))
