"""Templates: the top of a tree, such as `(S (PP) , (NP) (VP) .)`."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NoReturn

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import SPACES, check_length, compose
from fairseq_syntax.syntax.brackets import MAX_DEPTH, TOP_LABELS, plain_word
from fairseq_syntax.syntax.tree import ROOT, Node, Tree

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


def cut(nodes: Iterable[Node], depth: int) -> list[Node]:
    """The nodes down to `depth`. The phrases at that depth become holes."""
    return [node for node in nodes if node.depth <= depth]


def without_words(nodes: Iterable[Node]) -> Tree:
    """With a tag hole for each word, but for punctuation. Its brackets are a template."""
    return Tree(tuple(n._replace(word=ANY_WORD) if n.has_letters else n for n in nodes))


def fits(tree: Tree, template: Sequence[Node]) -> bool:
    """Whether the tree has the template's nodes, with anything in its holes."""
    nodes = (*tree.nodes, Node(0, ROOT))

    def skip(place: int) -> int:
        return next(p for p in range(place + 1, len(nodes)) if nodes[p].depth <= nodes[place].depth)

    places = {0}  # Where the tree may go on, after the part of the template that has been read.
    for wanted, following in pairwise([*template, nodes[-1]]):
        if wanted.label == ANY_NODES:
            reached = places
            while reached := {skip(p) for p in reached if nodes[p].depth == wanted.depth} - places:
                places = places | reached
        else:
            is_open = following.depth > wanted.depth
            places = {p + 1 if is_open else skip(p) for p in places if _matches(nodes[p], wanted)}
    return not template or len(tree.nodes) in places


def _matches(node: Node, wanted: Node) -> bool:
    has_word = wanted.word == node.word or (wanted.word == ANY_WORD and node.word is not None)
    return node.depth == wanted.depth and wanted.label in (node.label, NO_TAG) and has_word
