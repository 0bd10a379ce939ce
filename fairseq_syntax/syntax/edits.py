"""Rewrites English Penn Treebank trees into shapes that are rare in text, and mean the same."""

from collections.abc import Iterator, Sequence

from fairseq_syntax.syntax.tree import Node, Tree

EDITED_LABELS = {"S", "NP", "VP", "PP"}
PLAIN_CLAUSE, FRONTED_CLAUSE = "(S (NP) (VP) (*))", "(S (PP) (*))"


def asks_for_an_edit(template: Sequence[Node]) -> bool:
    """Whether a template begins as an edited tree does."""
    labels = [node.label for node in template[:2]]
    has_there = any(n.label == "EX" or n.word in ("There", "there") for n in template[2:3])
    return labels == ["S", "PP"] or (labels == ["S", "NP"] and has_there)


def rare_shapes(tree: Tree, surest: bool = False) -> list[Tree]:
    """Every such edit of a plain clause, (S (NP) (VP) .). Its words must be spaced.

    Args:
        surest: if the main verb has a PP of its own, front no other.
    """
    nodes = tree.nodes
    starts = [place for place, node in enumerate(nodes) if node.depth <= 2]
    if [nodes[p].label for p in starts] not in (["S", "NP", "VP"], ["S", "NP", "VP", "."]):
        return []
    bounds = [*starts, len(nodes)]
    subject, verb, end = nodes[1 : bounds[2]], nodes[bounds[2] : bounds[3]], nodes[bounds[3] :]
    is_cased = tree.words[0] != tree.words[0].lower()
    subject = (*_recased(subject, False),)
    edits = [*_fronted(subject, verb, surest), *_existential(subject, verb)]
    return [Tree.pruned([nodes[0], *_recased(edit, is_cased), *end]) for edit in edits]


def _fronted(subject: Sequence[Node], verb: Sequence[Node], surest: bool) -> Iterator[list[Node]]:
    """`a man sits in a park` gives `in a park, a man sits`, for each PP that ends it."""
    edge: list[int] = []  # The phrases over the last word, from the lowest.
    for place in reversed(range(2, len(verb))):
        if verb[place].depth < verb[edge[-1] if edge else -1].depth:
            edge.append(place)
    places = [p for p in edge if verb[p].label == "PP" and verb[p + 1].word not in (" of", None)]
    of_verb = [p for p in places if all(verb[above].label == "VP" for above in edge if above < p)]
    for place in of_verb if surest and of_verb else places:
        yield [*_moved(verb[place:], 2), Node(2, ",", ","), *subject, *verb[:place]]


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
