"""Reads bracketed trees as parsers and treebanks write them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.text import MAX_LINE_BYTES, SPACES, check_length, read_lines
from fairseq_syntax.syntax.tree import ROOT, UNKNOWN_PHRASE, UNKNOWN_TAG, Node, Tree

MAX_DEPTH = 500
TOP_LABELS = {ROOT, "TOP", ""}

_TRACE = "-NONE-"
_ATOM = f"[^(){SPACES}]"
_SPACE = f"[{SPACES}]"
_TOKEN = re.compile(
    rf"\({_SPACE}*(?P<tag>{_ATOM}+){_SPACE}+(?P<word>{_ATOM}+){_SPACE}*\)"
    rf"|(?P<opening>\(){_SPACE}*(?P<phrase>{_ATOM}*)"
    rf"|(?P<bare>{_ATOM}+)"
    r"|\)"
)
_STARTS_TREE = re.compile(r"\((ROOT|TOP)\b")
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=].*")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPE = re.compile("|".join(_ESCAPES))


class TreeText(NamedTuple):
    """One tree's brackets and the line on which they begin. A blank line has no text."""

    line: int
    text: str


def read_trees(path: Path) -> Iterator[Tree]:
    """The trees of a file, on one line each or on several. Blank lines are passed over."""
    return (parse_tree_at(path, record) for record in split_trees(path) if record.text)


def split_trees(path: Path) -> Iterator[TreeText]:
    """Cut a file at each line end where the brackets balance."""
    lines: list[str] = []
    start = balance = size = 0
    for number, line in enumerate(read_lines(path), 1):
        if not lines:
            start, size = number, 0
        elif _STARTS_TREE.match(line):
            break
        lines.append(line)
        balance += line.count("(") - line.count(")")
        size += len(line) + (number > start)
        if balance < 0:
            raise InputError.at(path, start, "unbalanced brackets: this tree has a ')' too many")
        if size > MAX_LINE_BYTES:
            problem = f"this tree is not closed within the limit of {MAX_LINE_BYTES:,} characters"
            raise InputError.at(path, start, problem)
        if balance == 0:
            yield TreeText(start, " ".join(lines).strip(SPACES))
            lines.clear()
    if lines:
        raise InputError.at(path, start, "unbalanced brackets: this tree is never closed")


def parse_tree_at(path: Path, record: TreeText) -> Tree:
    """`parse_tree`, with the file and line in its errors."""
    try:
        return parse_tree(record.text)
    except InputError as error:
        raise InputError.at(path, record.line, error) from None


def parse_tree(text: str) -> Tree:
    """Read brackets, without function tags, traces and the phrases that traces leave empty.

    Outer brackets labelled ROOT, TOP or nothing all become the one ROOT, so several trees in
    `text` are the sentences of one tree. A word without a tag gets `XX`.
    """
    nodes: list[Node] = []
    outer: list[int] = []  # The depth to go back to, for each open bracket.
    depth, words = 1, 0
    for tag, word, opening, phrase, bare in _TOKEN.findall(text):
        if opening:
            outer.append(depth)
            if depth > 1 or phrase not in TOP_LABELS:
                if depth == MAX_DEPTH:
                    raise InputError(f"the tree is deeper than the limit of {MAX_DEPTH}")
                nodes.append(Node(depth, _category(phrase)))
                depth += 1
        elif not outer and not word:
            raise InputError(f"expected '(' to begin a tree, found {bare[:40] or ')'!r}")
        elif not (word or bare):
            depth = outer.pop()
            if nodes and nodes[-1].word is None:  # A phrase has closed with no word in it.
                nodes.pop()
        elif tag != _TRACE:
            nodes.append(
                Node(depth, UNKNOWN_TAG if tag in TOP_LABELS else tag, plain_word(word or bare))
            )
            words += 1
    if outer:
        raise InputError("unbalanced brackets: this tree is never closed")
    check_length(words)
    return Tree(tuple(nodes))


@lru_cache(1_000)
def _category(label: str) -> str:
    """NP for NP-SBJ-1 and NP=2. A label that begins with a hyphen is left whole."""
    return label if label.startswith("-") else _FUNCTION_TAGS.sub("", label) or UNKNOWN_PHRASE


def plain_word(word: str) -> str:
    """A word with its brackets in place of `-LRB-` and the like."""
    return _ESCAPE.sub(lambda match: _ESCAPES[match[0]], word) if "-" in word else word
