"""Rewrites English Penn Treebank trees into shapes that are rare in text, and mean the same."""

from collections.abc import Iterator, Sequence

from fairseq_syntax.syntax.tree import Node, Tree


def rare_shapes(tree: Tree) -> list[Tree]:
    """Every such edit of a plain clause, (S (NP) (VP) .). Its words must be spaced."""
    nodes = tree.nodes
    starts = [place for place, node in enumerate(nodes) if node.depth <= 2]
    if [nodes[p].label for p in starts] not in (["S", "NP", "VP"], ["S", "NP", "VP", "."]):
        return []
    bounds = [*starts, len(nodes)]
    subject, verb, end = nodes[1 : bounds[2]], nodes[bounds[2] : bounds[3]], nodes[bounds[3] :]
    is_cased = tree.words[0] != tree.words[0].lower()
    edits = [
        *_fronted(_recased(subject, False), verb),
        *_existential(_recased(subject, False), verb),
    ]
    return [Tree.pruned([nodes[0], *_recased(edit, is_cased), *end]) for edit in edits]


def _fronted(subject: Sequence[Node], verb: Sequence[Node]) -> Iterator[list[Node]]:
    """`a man sits in a park` gives `in a park, a man sits`, for each PP that ends it."""
    depth = verb[-1].depth
    for place in reversed(range(2, len(verb))):
        if verb[place].depth < depth:
            depth, phrase = verb[place].depth, verb[place:]
            if phrase[0].label == "PP" and phrase[1].word not in (" of", None):
                yield [*_moved(phrase, 2), Node(2, ",", ","), *subject, *verb[:place]]


def _existential(subject: Sequence[Node], verb: Sequence[Node]) -> Iterator[list[Node]]:
    """`a man is sitting` gives `there is a man sitting`."""
    first = next(node for node in subject if node.word is not None)
    is_indefinite = first.word in (" a", " an", " some", " several") or first.label in ("CD", "NNS")
    rest = verb[2:]
    if is_indefinite and verb[1].word in (" is", " are") and rest and rest[0].label in ("VP", "PP"):
        there = [Node(2, "NP"), Node(3, "EX", " there")]
        yield [*there, *verb[:2], Node(3, "NP"), *_moved(subject, 4), *_moved(rest, 4)]


def _moved(nodes: Sequence[Node], depth: int) -> list[Node]:
    return [node._replace(depth=node.depth - nodes[0].depth + depth) for node in nodes]


def _recased(nodes: Sequence[Node], begins_sentence: bool) -> list[Node]:
    """With a first word that has a space before it, and a capital only if it needs one."""
    place, (depth, tag, word) = next((p, n) for p, n in enumerate(nodes) if n.word is not None)
    word = (word or "").lstrip(" ")
    if begins_sentence:
        word = word[:1].upper() + word[1:]
    elif word.istitle() and word != "I" and not tag.startswith("NNP"):
        word = word.lower()
    return [*nodes[:place], Node(depth, tag, f" {word}"), *nodes[place + 1 :]]
