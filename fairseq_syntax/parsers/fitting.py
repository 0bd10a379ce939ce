"""Checks that a parser's output is a parse of the line it was given, and one that we can read."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.graph import Graph, Token, check_heads
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spacing import space_like

_MISSPELT = "the parser's tokens do not spell the line"
_INSIDE_ESCAPE = re.compile(r"(?<=-)(?=[LR][RSC]B-)")


def fit_graph(graph: Graph, line: str) -> Graph:
    """The graph with the line's text and spacing."""
    columns = (graph.words, graph.heads, graph.relations, graph.tags)
    if {len(column) for column in columns} != {sum(token.size for token in graph.tokens)}:
        raise InputError("the parser did not give each word one head")
    if not all(graph.words):
        raise InputError("the parser gave an empty word")
    check_heads(graph.heads)
    spans = _locate((token.text for token in graph.tokens), line)
    gaps = [line[end:start] for (_, end), (start, _) in pairwise(spans)] + [" "]
    tokens = tuple(
        Token(token.text, token.size, any(map(str.isspace, gap)))
        for token, gap in zip(graph.tokens, gaps)
    )
    return replace(graph, tokens=tokens, text=line)


def fit_tree(tree: Tree, line: str) -> Tree:
    """The tree with no spaces in its leaves, provided that preprocess will accept it."""
    _locate(tree.words, line)
    tree = Tree.pruned(
        node._replace(word=word)
        for node in tree.nodes
        for word in ([None] if node.word is None else _leaves(node.word))
    )
    space_like(parse_tree(str(tree), keep_labels=True), line)
    return tree


def flat_tree(line: str) -> Tree:
    return Tree.flat(_leaves(line))


def _leaves(text: str) -> list[str]:
    """The words of the text. A literal `-LRB-` is cut in two, or it would be read as a bracket."""
    return [leaf for word in split_words(text) for leaf in _INSIDE_ESCAPE.split(word)]


def _locate(tokens: Iterable[str], line: str) -> list[tuple[int, int]]:
    """Where each token starts and ends. They may leave out only what cannot be seen."""
    spans = []
    position = 0
    for token in tokens:
        places = []
        for character in token.replace(" ", ""):
            found = line.find(character, position)
            if found < 0 or not all(map(_is_invisible, line[position:found])):
                raise InputError(_MISSPELT)
            places.append(found)
            position = found + 1
        if not places:
            raise InputError(_MISSPELT)
        spans.append((places[0], position))
    if not spans or not all(map(_is_invisible, line[position:])):
        raise InputError(_MISSPELT)
    return spans


def _is_invisible(character: str) -> bool:
    """Spaces, and the control, format and replacement characters that tokenisers delete."""
    return unicodedata.category(character)[0] in "CZ" or character == "\ufffd"
