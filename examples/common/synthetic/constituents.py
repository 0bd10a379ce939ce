"""English constituency trees, written as plain text or in Penn Treebank brackets."""

from __future__ import annotations

from dataclasses import dataclass

PUNCTUATION = (",", ".")


@dataclass
class Leaf:
    """A word under its part of speech."""

    tag: str
    word: str


class Phrase:
    """A constituent. Children that are None are left out, which suits optional parts."""

    def __init__(self, label: str, *children: Tree | None) -> None:
        self.label = label
        self.children = [child for child in children if child]


Tree = Phrase | Leaf


def leaves(tree: Tree) -> list[Leaf]:
    if isinstance(tree, Leaf):
        return [tree]
    return [leaf for child in tree.children for leaf in leaves(child)]


def text(tree: Tree) -> str:
    """Spell the sentence as people write it."""
    words = (leaf.word for leaf in leaves(tree))
    return "".join(word if word in PUNCTUATION else f" {word}" for word in words).lstrip()


def brackets(tree: Tree) -> str:
    """Write the tree on one line."""
    if isinstance(tree, Leaf):
        return f"({tree.tag} {tree.word})"
    return f"({tree.label} {' '.join(map(brackets, tree.children))})"
