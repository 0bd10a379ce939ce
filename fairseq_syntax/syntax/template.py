"""Templates: the top of a tree, such as `(S (PP) , (NP) (VP) .)`."""

import re
from collections.abc import Collection
from typing import NoReturn

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.brackets import MAX_DEPTH, TOP_LABELS, plain_word
from fairseq_syntax.syntax.text import SPACES, check_length, compose
from fairseq_syntax.syntax.tree import Node, Tree

NO_TAG = ""
ANY_WORD = ""
ANY_NODES = "*"  # As a label: any run of siblings, or none.
TOP_LEVELS = 2  # Those that make a sentence's shape: its top phrase, and that phrase's children.

_ATOM = f"[^(){SPACES}]"
_TOKEN = re.compile(rf"\([{SPACES}]*(?P<label>{_ATOM}*)|(?P<word>{_ATOM}+)|\)")
_ONE_WORD = re.compile(rf"[{SPACES}]*({_ATOM}*)[{SPACES}]*\)")


def parse_template(text: str, phrases: Collection[str], tags: Collection[str]) -> list[Node]:
    """The nodes below ROOT. A phrase with no children is a *hole*, for the model to fill.

    A word may be bare, and then has NO_TAG, or come with its tag: `(DT The)`. A tag alone has
    ANY_WORD. Blank text has no nodes. An error names the column, counted from 1.
    """
    text = compose(text)
    nodes: list[Node] = []
    opened: list[tuple[int, int]] = []  # For each open bracket, its place and its children's depth.
    position = 0

    def refuse(place: int, problem: str) -> NoReturn:
        raise InputError(f"column {place + 1}: {problem}")

    while token := _TOKEN.search(text, position):
        label, word, position = token["label"], token["word"], token.end()
        depth = opened[-1][1] if opened else 1
        if depth > MAX_DEPTH:
            refuse(token.start(), f"the template is deeper than the limit of {MAX_DEPTH}")
        if label is None and not opened:
            refuse(token.start(), f"expected '(', found {token[0][:40]!r}")
        elif word:
            nodes.append(Node(depth, NO_TAG, plain_word(word)))
        elif label is None:
            opened.pop()
        elif label == ANY_NODES:
            if not (closed := _ONE_WORD.match(text, position)) or closed[1]:
                refuse(token.start(), f"the wildcard ({ANY_NODES}) cannot hold anything")
            if nodes[-1:] != [Node(depth, label)]:
                nodes.append(Node(depth, label))
            position = closed.end()
        elif label in phrases:
            nodes.append(Node(depth, label))
            opened.append((token.start(), depth + 1))
        elif label in tags:
            if not (tagged := _ONE_WORD.match(text, position)):
                refuse(token.start(), f"{label} is a tag, so it takes one word or none")
            nodes.append(Node(depth, label, tagged[1] and plain_word(tagged[1])))
            position = tagged.end()
        elif label in TOP_LABELS and not opened and (label or text[position:][:1] == "("):
            opened.append((token.start(), depth))
        else:
            problem = f"the model has no label {label[:40]!r}" if label else "expected a label"
            refuse(token.start(), f"{problem}; its phrases are {' '.join(phrases)}")
    if opened:
        refuse(opened[-1][0], "this bracket is never closed")
    check_length(len(nodes))
    return nodes


def top_phrases(tree: Tree) -> tuple[Node, ...]:
    """A sentence's *shape*. Words are no part of it, so a comma does not make another."""
    return tuple(node for node in tree.nodes if node.word is None and node.depth <= TOP_LEVELS)
