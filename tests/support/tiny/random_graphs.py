"""Seeded dependency parses, and what makes one valid."""

import io

from udtools import Validator

from fairseq_syntax.syntax.conllu import format_graph
from fairseq_syntax.syntax.graph import Graph, Token, check_heads, join_tokens

RELATIONS = ("nsubj", "obj", "obl:tmod", "det", "case")
TAGS = ("NOUN", "VERB", "ADP")


def random_heads(rng, size):
    """Any tree with one root. Its arcs may cross."""
    order = rng.sample(range(1, size + 1), size)
    heads = {word: rng.choice(order[:place]) if place else 0 for place, word in enumerate(order)}
    return [heads[word] for word in range(1, size + 1)]


def projective_heads(rng, first, last, head=0):
    if first > last:
        return []
    top = rng.randint(first, last)
    sides = [projective_heads(rng, a, b, top) for a, b in ((first, top - 1), (top + 1, last))]
    return [*sides[0], head, *sides[1]]


def make_graph(rng, heads, words=None):
    words = words or [f"w{place}" for place in range(len(heads))]
    tokens = tuple(
        Token(word, 1, place == len(words) or rng.random() < 0.8)
        for place, word in enumerate(words, 1)
    )
    relations = tuple(rng.choice(RELATIONS) if head else "root" for head in heads)
    tags = tuple(rng.choice(TAGS) for _ in heads)
    return Graph(tuple(words), tuple(heads), relations, tags, tokens, join_tokens(tokens))


def assert_valid(graph, text):
    check_heads(graph.heads)
    assert graph.heads.count(0) == bool(graph.words)
    assert [relation == "root" for relation in graph.relations] == [not h for h in graph.heads]
    assert sum(token.size for token in graph.tokens) == len(graph.words) == len(graph.tags)
    assert graph.text == text and join_tokens(graph.tokens).split() == text.split()


def write_graphs(path, graphs):
    text = "".join(format_graph(graph, number) for number, graph in enumerate(graphs, 1))
    path.write_text(text, encoding="utf-8")
    return path


def ud_errors(path, level=2):
    """What Universal Dependencies' own validator says of a file. Level 1 takes any labels."""
    output = io.StringIO()
    state = Validator(lang="ud", level=level, output=output).validate_files([str(path)])
    return "" if state.passed() else output.getvalue() or "failed"
