"""Dependencies as *headed phrases*, so that whatever writes a tree can write a dependency parse.

Each word gets a phrase, which is labelled with its relation. The phrase holds the word itself, and
the phrases of its dependents:

    (root (nsubj (det (DET Ein)) (NOUN Hund)) (VERB rennt) (punct (PUNCT .)))

Phrases cannot cross, so an arc that crosses another is *lifted* to a higher word. Its label then
also names the relation of its true head, as in `acl^obj`, by which that head is found again
(Nivre and Nilsson 2005).
"""

from collections.abc import Sequence
from typing import NamedTuple

from fairseq_syntax.syntax.graph import ROOT_RELATION, UNKNOWN_RELATION
from fairseq_syntax.syntax.tree import Node, Tree

LIFTED = "^"


class Arc(NamedTuple):
    """A leaf, with its head. Heads count from 1, and 0 is the root."""

    head: int
    label: str
    tag: str
    word: str


def nest(arcs: Sequence[Arc], max_depth: int | None = None) -> Tree:
    """The tree of a forest's arcs. Phrases that would put a leaf below `max_depth` are left out."""
    heads = [0, *(arc.head for arc in arcs)]
    first, last = _spans(heads)
    opening: list[list[int]] = [[] for _ in heads]
    for word in sorted(range(1, len(heads)), key=lambda word: first[word] - last[word]):
        opening[first[word]].append(word)

    nodes: list[Node] = []
    path, limit = [0], max_depth or len(heads)
    for leaf, arc in enumerate(arcs, 1):
        for word in opening[leaf]:
            label, head = arcs[word - 1].label, heads[word]
            if head != path[-1]:
                label += LIFTED + arcs[head - 1].label
            elif not head and nodes:
                label += LIFTED  # A further root, which is to stay one.
            if len(path) < limit:
                nodes.append(Node(len(path), label))
            path.append(word)
        nodes.append(Node(min(len(path), limit), arc.tag, arc.word))
        while path[-1] and last[path[-1]] == leaf:
            path.pop()
    return Tree(tuple(nodes))


def unnest(tree: Tree) -> list[Arc]:
    """The inverse of `nest`, which makes a forest of any tree.

    A phrase's head is its first own leaf or, if it has none, the head of its first phrase.
    """
    arcs: list[Arc] = []
    # Each open phrase's label, its own leaves, and the heads of its phrases.
    path: list[tuple[str, list[int], list[int]]] = [(ROOT_RELATION, [], [])]
    for depth, label, word in (*tree.nodes, Node(0, "")):
        while len(path) > depth and arcs:
            relation, leaves, phrases = path.pop()
            head, *others = leaves + phrases
            for other in others:
                if path or not arcs[other - 1].label.endswith(LIFTED):
                    arcs[other - 1] = arcs[other - 1]._replace(head=head)
            if path:
                arcs[head - 1] = arcs[head - 1]._replace(label=relation)
                path[-1][2].append(head)
        if word is None:
            path.append((label, [], []))
        else:
            arcs.append(Arc(0, UNKNOWN_RELATION, label, word))
            path[-1][1].append(len(arcs))
    return _lowered(arcs)


def count_lifted(tree: Tree) -> int:
    return sum(node.word is None and LIFTED in node.label[:-1] for node in tree.nodes)


def children_of(heads: Sequence[int]) -> list[list[int]]:
    """Each word's dependents. Place 0 of both lists is the root's."""
    children: list[list[int]] = [[] for _ in heads]
    for word, head in enumerate(heads[1:], 1):
        children[head].append(word)
    return children


def _spans(heads: Sequence[int]) -> tuple[list[int], list[int]]:
    """The first and last word of the unbroken run of each word's descendants that it stands in.

    Any two such runs are nested or apart, so they are the phrases.
    """
    children, order, waiting = children_of(heads), [], [0]
    while waiting:
        order.append(word := waiting.pop())
        waiting += children[word]
    place = {word: index for index, word in enumerate(order)}
    size, first, last = [1] * len(heads), [*range(len(heads))], [*range(len(heads))]
    for word in reversed(order[1:]):
        below = range(place[word], place[word] + size[word])
        while place[first[word] - 1] in below:
            first[word] = first[first[word] - 1]
        while place.get(last[word] + 1, 0) in below:
            last[word] = last[last[word] + 1]
        size[heads[word]] += size[word]
    return first, last


def _lowered(arcs: list[Arc]) -> list[Arc]:
    """Move each lifted word to the highest word below its head that has the relation it names."""
    if not any(LIFTED in arc.label for arc in arcs):
        return arcs
    heads = [0, *(arc.head for arc in arcs)]
    labels, _, wanted = zip(("", "", ""), *(arc.label.partition(LIFTED) for arc in arcs))
    children = children_of(heads)
    lifted = [word for word, label in enumerate(wanted) if label]
    # The second round is for a word whose head was itself lifted out of reach.
    for word in (*lifted, *lifted):
        level = [other for other in children[heads[word]] if other != word]
        while level and heads[word] == arcs[word - 1].head:
            if found := [other for other in level if labels[other] == wanted[word]]:
                children[heads[word]].remove(word)
                heads[word] = min(found, key=lambda other: abs(other - word))
                children[heads[word]].append(word)
            level = [child for other in level for child in children[other]]
    return [arc._replace(head=h, label=x) for arc, h, x in zip(arcs, heads[1:], labels[1:])]
