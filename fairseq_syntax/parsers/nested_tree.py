"""Converts the libraries' nested trees to ours."""

from collections.abc import Callable, Sequence
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.brackets import TOP_LABELS
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG, Node, Tree


def flatten_tree(
    top: Any,
    unpack: Callable[[Any], tuple[str, Sequence[Any]]],
    words: Sequence[str | None],
    tags: Sequence[str | None],
) -> Tree:
    """Our tree with the phrases of `top`, and these words and tags at its leaves.

    `unpack` gives a node's label and children. A leaf whose word is None is left out.
    """
    nodes = []
    leaves = 0
    stack = [(top, 1)]
    while stack:
        node, depth = stack.pop()
        label, children = unpack(node)
        if not children or (len(children) == 1 and not unpack(children[0])[1]):
            if leaves < len(words) and words[leaves] is not None:
                nodes.append(Node(depth, tags[leaves] or UNKNOWN_TAG, words[leaves]))
            leaves += 1
            continue
        if depth > 1 or label not in TOP_LABELS:
            nodes.append(Node(depth, UNKNOWN_PHRASE if label in TOP_LABELS else label))
            depth += 1
        stack.extend((child, depth) for child in reversed(children))
    if leaves != len(words):
        raise InputError(f"a tree has {leaves} leaves for {len(words)} words")
    return Tree.pruned(nodes)
