"""Trees as tags: tetra-tagging (Kitaev and Klein 2020).

Collapse each chain of phrases that have one child, and binarise to the right with unlabelled nodes.
An in-order walk then meets the words and the gaps between them in turn. Each gets a tag, which says
whether its node is a left or a right child, and which phrases the node stands for:

    (S (NP She) (VP reads (NP old books)) .)      l/NP L/S l L/VP l R/NP r R r

Small letters are words and capitals are gaps. Read from the left, `l` adds a subtree to a stack and
`R` takes one away. Any tags that keep at least one there, and end with just one, are a tree.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fairseq_syntax.syntax.tree import Node, Tree


class Tag(NamedTuple):
    is_right: bool
    labels: tuple[str, ...] = ()  # From the top down. The root is a left child.


def to_tags(tree: Tree) -> list[Tag]:
    """The 2n - 1 tags of a tree of n words."""
    nodes = (Node(0, ""), *tree.nodes)
    children: list[list[int]] = [[] for _ in nodes]
    path: list[int] = [0]
    for index, node in enumerate(tree.nodes, 1):
        children[path[node.depth - 1]].append(index)
        path[node.depth :] = [index]

    tags: list[Tag] = []
    waiting: list[Tag | tuple[int, bool]] = [(0, False)] if tree.nodes else []
    while waiting:
        if isinstance(item := waiting.pop(), Tag):
            tags.append(item)
            continue
        chain, is_right = [item[0]], item[1]
        while len(children[chain[-1]]) == 1:
            chain += children[chain[-1]]
        tag = Tag(is_right, tuple(nodes[i].label for i in chain if i and nodes[i].word is None))
        if not children[chain[-1]]:
            tags.append(tag)
            continue
        first, *middle, last = children[chain[-1]]
        waiting.append((last, True))
        for child in reversed(middle):
            waiting += [Tag(True), (child, False)]
        waiting += [tag, (first, False)]
    return tags


def from_tags(
    tags: Sequence[Tag], leaves: Sequence[tuple[str, str]], max_depth: int | None = None
) -> Tree:
    """The inverse of `to_tags`.

    Args:
        leaves: each word's part-of-speech tag, and the word.
        max_depth: phrases that would put a word deeper than this are left out.
    """
    opening: list[list[str]] = []  # The phrases that begin at each word, from the bottom up.
    closing: list[int] = []  # How many phrases end at each word.
    stack: list[list[int]] = []  # Each subtree's first word, and how many of its phrases are open.
    for place, (is_right, labels) in enumerate(tags):
        if place % 2 == 0:
            opening.append([*reversed(labels)])
            if not is_right:
                stack.append([place // 2, 0])
            closing.append(len(labels) + stack[-1][1])
            stack[-1][1] = 0
        else:
            first_word, _ = stack.pop() if is_right else stack[-1]
            opening[first_word] += reversed(labels)
            stack[-1][1] += len(labels)

    nodes, depth, limit = [], 1, max_depth or sum(closing) + 1
    for phrases, closed, (tag, word) in zip(opening, closing, leaves, strict=True):
        nodes += [Node(d, label) for d, label in zip(range(depth, limit), reversed(phrases))]
        depth += len(phrases)
        nodes.append(Node(min(depth, limit), tag, word))
        depth -= closed
    return Tree(tuple(nodes))
