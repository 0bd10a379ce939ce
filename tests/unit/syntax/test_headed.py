"""Dependency parses as headed trees, and back."""

import random
from dataclasses import replace

import pytest
from support.tiny.random_graphs import assert_valid, make_graph, projective_heads, random_heads

from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.graph import Graph, Token
from fairseq_syntax.syntax.graph_trees import to_graph, to_tree
from fairseq_syntax.syntax.headed import count_lifted
from fairseq_syntax.syntax.tree import Node, Tree

AWKWARD = ["(", "a+b", "x=y", "*", "^", "%41", "New York", "+", "_", "-LRB"]


def round_trip(graph):
    return to_graph(to_tree(graph), graph.text)


def parse(text, words, heads, relations, tags, *tokens):
    columns = (tuple(column.split()) for column in (relations, tags))
    return Graph(tuple(words.split()), heads, *columns, tuple(Token(*t) for t in tokens), text)


def test_each_word_gets_a_phrase_named_for_its_relation():
    tokens = ("Ein", 1, True), ("Hund", 1, True), ("rennt", 1, False), (".", 1, True)
    words, relations = "Ein Hund rennt .", "det nsubj root punct"
    graph = parse("Ein Hund rennt.", words, (2, 3, 0, 3), relations, "DET NOUN VERB PUNCT", *tokens)
    expected = "(ROOT (root (nsubj (det (DET Ein)) (NOUN Hund)) (VERB rennt) (punct (PUNCT .))))"
    assert str(to_tree(graph)) == expected
    assert to_graph(parse_tree(expected, keep_labels=True), graph.text) == graph


def test_a_parse_without_crossing_arcs_comes_back_whatever_its_words():
    rng = random.Random(0)
    for size in [*range(1, 12)] * 30:
        graph = make_graph(rng, projective_heads(rng, 1, size), rng.choices(AWKWARD, k=size))
        assert count_lifted(to_tree(graph)) == 0
        assert round_trip(graph) == graph


def is_projective(heads):
    spans = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for a, b in spans for c, d in spans)


def test_crossing_arcs_are_counted_and_nothing_but_their_heads_can_change():
    rng = random.Random(1)
    for size in [*range(3, 10)] * 50:
        graph = make_graph(rng, random_heads(rng, size))
        again, lifted = round_trip(graph), count_lifted(to_tree(graph))
        assert_valid(again, graph.text)
        assert (lifted == 0) == is_projective(graph.heads)
        assert replace(again, heads=graph.heads) == graph
        assert sum(a != b for a, b in zip(again.heads, graph.heads)) <= lifted


def test_a_lifted_arc_finds_its_head_again():
    words = "Sie hat einen Hund gesehen der bellt"
    relations, tokens = "nsubj aux det obj root nsubj acl", [(w, 1, True) for w in words.split()]
    graph = parse(words, words, (5, 5, 4, 5, 0, 7, 4), relations, "X " * 7, *tokens)
    assert "(acl^obj " in str(to_tree(graph))
    assert round_trip(graph) == graph


@pytest.mark.parametrize(
    ("text", "words", "heads", "relations", "leaves"),
    [
        ("im Haus", "in dem Haus", (3, 3, 0), "case det root", ["im", "Haus"]),
        ("don't go", "do n't go", (3, 3, 0), "aux advmod root", ["do", "n't", "go"]),
        ("dámelo ya", "da lo ya", (0, 1, 1), "root obj advmod", ["dámelo", "ya"]),
    ],
)
def test_a_token_of_several_words_is_written_as_in_the_text(text, words, heads, relations, leaves):
    first, second = text.split()
    graph = parse(text, words, heads, relations, "A B C", (first, 2, True), (second, 1, True))
    assert to_tree(graph).words == leaves
    assert round_trip(graph) == graph


def test_any_tree_that_a_model_could_write_is_a_valid_parse():
    rng = random.Random(2)
    labels = ["root", "obj", "case+det", "*root+obj", "acl^obj", "obj^root", "X"]
    tags = ["NOUN", "+", "+PART", "ADP=in+DET=dem", "XX"]
    for _ in range(1_000):
        nodes, depth = [], 1
        for place in range(rng.randint(1, 7)):
            for _ in range(rng.randint(0, 2)):
                nodes.append(Node(depth, rng.choice(labels)))
                depth += 1
            nodes.append(Node(depth, rng.choice(tags), f"w{place}"))
            depth = rng.randint(1, depth)
        tree = Tree(tuple(nodes))
        text = "".join(rng.choice(["", " "]) + word for word in tree.words).lstrip()
        assert_valid(to_graph(tree, text), text)


def test_a_chain_of_a_thousand_words_needs_no_recursion():
    graph = replace(Graph.chain(["a"] * 1_000), is_fallback=False)
    assert round_trip(graph) == graph


@pytest.mark.parametrize("name", ["multi30k/valid.de", "ud-ru-taiga/valid", "pud/de_pud-ud-test"])
def test_real_parses_survive(real_data, name):
    def essence(graph):
        return graph.words, graph.heads, graph.relations, graph.tags

    graphs = [*read_graphs(real_data / f"{name}.conllu")]
    assert sum(essence(round_trip(g)) == essence(g) for g in graphs) >= 0.98 * len(graphs)
