"""Reads bracketed trees as parsers and treebanks write them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import MAX_LINE_BYTES, SPACES, check_length, read_lines
from fairseq_syntax.syntax import dialects
from fairseq_syntax.syntax.dialects import Dialect
from fairseq_syntax.syntax.tree import ROOT, UNKNOWN_PHRASE, UNKNOWN_TAG, Node, Tree

MAX_DEPTH = 500
TOP_LABELS = {ROOT, "TOP", ""}

_SAMPLE = 100  # Records that show a file's dialect.
_NUMBERED = re.compile(r"(?P<id>[0-9]{1,9})(?:\t(?P<text>.*))?")
_TRACE = "-NONE-"
_LABEL = r"[^()\s]"
_ATOM = f"[^(){SPACES}]"
# A word may hold brackets that touch it and have no space in them: `student(s)`, `(s)he`.
_WORD = rf"(?:\({_LABEL}+\))?{_ATOM}+(?:\({_LABEL}+\){_ATOM}*)*"
_TOKEN = re.compile(
    rf"\(\s*(?P<tag>{_LABEL}+)(?:[{SPACES}]+|\s)(?P<word>{_WORD})[{SPACES}]*\)"
    rf"|(?P<opening>\()\s*(?P<phrase>{_LABEL}*)"
    rf"|(?P<bare>[^()\s\u200b\ufeff]{_ATOM}*)"
    r"|\)"
)
_LIKE_A_PHRASE = re.compile(r"[A-Z]+(?:[-=][\w=-]*)?")
# Under a Penn tag, which no phrase has, `(surat kabar)` is a term and not a tag with its word.
_WRAPPED = re.compile(r"\((?:NNP?S?|VB[DGNPZ]?|JJ|RB|PRP|CD|IN)\s+\((\w*[a-z]\s[^()]*)\)\s*\)")
_OWN_BRACKETS = "the word {!r} has brackets of its own; write (TAG word) for each word"
_STARTS_TREE = re.compile(r"\((ROOT|TOP)\b")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPE = re.compile("|".join(_ESCAPES))


class TreeText(NamedTuple):
    """One tree's brackets and the line on which they begin. A blank line has no text."""

    line: int
    text: str
    lines: int = 1  # How many it takes.
    dialect: Dialect = Dialect.PLAIN  # Its file's.


class CleanedTree(NamedTuple):
    tree: Tree
    cut_labels: int  # How many lost their function tags,
    empty_phrases: int  # and how many brackets were dropped since they held only a label.


def read_trees(path: str | Path, keep_labels: bool = False) -> Iterator[Tree]:
    """The trees of a file, on one line each or on several. Blank lines are passed over."""
    path = Path(path)
    return (parse_tree_at(path, r, keep_labels) for r in split_trees(path) if r.text)


def split_trees(path: Path, lines: Iterable[str] | None = None) -> Iterator[TreeText]:
    """A file's records, `arranged`. Its `lines` may be given, if they have been read."""
    return arranged(path, _cut(path, read_lines(path) if lines is None else lines))


def arranged(path: Path, records: Iterator[TreeText]) -> Iterator[TreeText]:
    """With the dialect that the first records show; or, if each has an id, in their order."""
    first = [*islice(records, _SAMPLE)]
    texts = [record.text for record in first if record.text]
    if texts and _NUMBERED.fullmatch(texts[0]):
        yield from _in_input_order(path, chain(first, records))
    else:
        dialect = dialects.recognise(texts)
        yield from (record._replace(dialect=dialect) for record in chain(first, records))


def _in_input_order(path: Path, records: Iterable[TreeText]) -> list[TreeText]:
    by_id: dict[int, TreeText] = {}
    for line, text, *_ in (record for record in records if record.text):
        if not (match := _NUMBERED.fullmatch(text)):
            raise InputError.at(path, line, "expected a sentence's id, a tab and its tree")
        if (index := int(match["id"])) in by_id:
            problem = f"sentence {index} already has a tree, on line {by_id[index].line}"
            raise InputError.at(path, line, problem)
        by_id[index] = TreeText(line, match["text"] or "()")
    if missing := [index for index in range(len(by_id)) if index not in by_id]:
        raise InputError(
            f"{path} has no tree for sentence {missing[0]}, counted from 0; "
            "the run was cut short, was one shard, or skipped long inputs"
        )
    return [by_id[index] for index in range(len(by_id))]


def _cut(path: Path, source: Iterable[str]) -> Iterator[TreeText]:
    """Cut a file at each line end where the brackets balance. Comments are passed over."""
    lines: list[str] = []
    start = balance = size = 0
    numbered = enumerate(source, 1)
    for number, line in numbered:
        if not lines:
            start, size = number, 0
            if line[:1] != "(" and _passes_comment(line, (x for _, x in numbered), path, number):
                continue
        elif _STARTS_TREE.match(line):
            break
        lines.append(line := dialects.escape_brackets(line))
        balance += line.count("(") - line.count(")")
        size += len(line) + (number > start)
        if balance < 0:
            raise InputError.at(path, start, "unbalanced brackets: this tree has a ')' too many")
        if size > MAX_LINE_BYTES:
            problem = f"this tree is not closed within the limit of {MAX_LINE_BYTES:,} characters"
            raise InputError.at(path, start, problem)
        if balance == 0:
            yield TreeText(start, " ".join(lines).strip(), len(lines))
            lines.clear()
    if lines:
        raise InputError.at(path, start, "unbalanced brackets: this tree is never closed")


def _passes_comment(line: str, following: Iterator[str], path: Path, number: int) -> bool:
    """Whether the line begins a comment. The rest of a comment of several lines is read too."""
    for opening, closing in dialects.COMMENT_BLOCKS.items():
        if line.lstrip().startswith(opening):
            if not any(closing in other for other in chain([line], following)):
                raise InputError.at(path, number, "this comment is never closed")
            return True
    return bool(dialects.COMMENT.match(line))


def parse_tree_at(path: Path, record: TreeText, keep_labels: bool = False) -> Tree:
    """`parse_tree`, with the file and line in its errors."""
    return read_brackets_at(path, record, keep_labels).tree


def read_brackets_at(path: Path, record: TreeText, keep_labels: bool) -> CleanedTree:
    try:
        return _read(record.text, keep_labels, record.dialect)
    except InputError as error:
        raise InputError.at(path, record.line, error) from None


def parse_tree(text: str, keep_labels: bool = False) -> Tree:
    """Read brackets, without function tags, `-NONE-` traces and the phrases left empty.

    Outer brackets labelled ROOT, TOP or nothing all become the one ROOT, so several trees in
    `text` are the sentences of one tree. A word without a tag gets `XX`.

    Args:
        keep_labels: read every label and leaf as it is written, as for a logical form.
    """
    return _read(dialects.escape_brackets(text), keep_labels).tree


def _read(text: str, keep_labels: bool, dialect: Dialect = Dialect.PLAIN) -> CleanedTree:
    if text.strip() in dialects.FAILED_PARSES:
        return CleanedTree(Tree(), 0, 0)
    if not keep_labels and (wrapped := _WRAPPED.search(text)):
        raise InputError(_OWN_BRACKETS.format(wrapped[1]))
    nodes, empty, cut = _scan(text, keep_labels)
    as_words = {x for x in empty.values() if x and (keep_labels or not _LIKE_A_PHRASE.fullmatch(x))}
    if not (as_words or any(node.word for node in nodes)):
        return CleanedTree(Tree(), 0, 0)
    dropped = 0
    for place, label in empty.items():
        if not label:
            raise InputError("a bracket holds nothing; write -LRB- and -RRB- for brackets as words")
        depth, is_alone = nodes[place].depth, _is_only_child(nodes, place)
        if label in as_words and is_alone and depth > 1 and not keep_labels:
            raise InputError(_OWN_BRACKETS.format(label))
        if label in as_words:
            nodes[place] = Node(depth, UNKNOWN_TAG, plain_word(label))
        elif is_alone:
            raise InputError(f"is ({label}) a word or an empty phrase? See --keep-labels")
        else:
            dropped += 1
    if has_markup := not keep_labels and dialect is not Dialect.PLAIN:
        nodes = dialects.without_markup(nodes, dialect)
    tree = Tree.pruned(nodes) if has_markup or empty or _TRACE in text else Tree(tuple(nodes))
    check_length(len(tree.words))
    return CleanedTree(tree, cut, dropped)


def _scan(text: str, keep_labels: bool) -> tuple[list[Node], dict[int, str], int]:
    """The nodes; by place, the labels of the brackets that hold no more; and the labels cut."""
    nodes: list[Node] = []
    empty: dict[int, str] = {}
    outer: list[int] = []  # The depth to go back to, for each open bracket.
    tops = TOP_LABELS if keep_labels else TOP_LABELS | dialects.OUTER_LABELS
    depth, cut, just_opened = 1, 0, None
    for tag, word, opening, phrase, bare in _TOKEN.findall(text):
        label, just_opened = just_opened, None
        if opening:
            outer.append(depth)
            name = phrase or UNKNOWN_PHRASE if keep_labels else dialects.category(phrase)
            if depth > 1 or (phrase and name not in tops):
                if depth == MAX_DEPTH:
                    raise InputError(f"the tree is deeper than the limit of {MAX_DEPTH}")
                nodes.append(Node(depth, name))
                depth, cut, just_opened = depth + 1, cut + (phrase not in (name, "")), phrase
        elif not outer and not word:
            raise InputError(f"expected '(' to begin a tree, found {bare[:40] or ')'!r}")
        elif not (word or bare):
            depth = outer.pop()
            if label is not None:
                empty[len(nodes) - 1] = label
        elif tag != _TRACE or keep_labels:
            leaf = plain_word(word or bare.rstrip())
            tag = dialects.category(tag) if tag.count("##") > 1 and not keep_labels else tag
            nodes.append(Node(depth, UNKNOWN_TAG if tag in TOP_LABELS else tag, leaf))
    if outer:
        raise InputError("unbalanced brackets: this tree is never closed")
    return nodes, empty, cut


def _is_only_child(nodes: list[Node], place: int) -> bool:
    depth = nodes[place].depth
    return all(
        node.depth < depth
        for node in nodes[max(place - 1, 0) : place] + nodes[place + 1 : place + 2]
    )


def plain_word(word: str) -> str:
    """A word with its brackets in place of `-LRB-` and the like."""
    return _ESCAPE.sub(lambda match: _ESCAPES[match[0]], word) if "-" in word else word
