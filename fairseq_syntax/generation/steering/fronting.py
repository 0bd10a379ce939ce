"""Meets a template that begins with an unusual phrase by moving one there from a plain translation.

Under the mask alone, a model translates in its usual order until the hole has taken most of the
sentence. It then fills the other holes by saying things again. A phrase that is moved is said once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile

import torch
from torch import Tensor

from fairseq_syntax.data.annotations.tree_batch import PHRASE
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.steering import ANY, Steering, Step
from fairseq_syntax.generation.tree_search.trace import Decided
from fairseq_syntax.syntax.template import fits
from fairseq_syntax.syntax.tree import UNKNOWN_TAG, Node, Tree
from fairseq_syntax.text.spacing import space_like

_DETERMINERS = ("DT", "DET")  # In the Penn Treebank's tags and the universal ones.


@dataclass(frozen=True)
class Fronting:
    """A template such as (S (PP) , (NP) (VP) .), in its parts.

    Attributes:
        top, hole: the labels S and PP.
        words: the steps of the words that follow the hole, such as the comma.
        plain: the template without the hole and those words.
    """

    top: int
    hole: int
    words: tuple[Step, ...]
    plain: Steering
    template: tuple[Node, ...]

    @classmethod
    def of(cls, given: Steering) -> "Fronting | None":
        """None unless the template's first phrase begins with a hole, and has more after it."""
        if given.leaves or len(steps := given.steps) < 3:
            return None
        top, hole = steps[:2]
        rest = next((n for n in range(2, len(steps)) if not _is_word(steps[n])), 0)
        is_hole = top.child == 1 and not (hole.is_leaf or hole.repeats) and hole.child == ANY
        if not (is_hole and rest and all(steps[n].sibling == n + 1 for n in range(1, rest))):
            return None
        first, *others = (step.shifted(1 - rest) for step in (top, *steps[rest:]))
        plain = Steering((first._replace(child=1), *others))
        return cls(top.label, hole.label, steps[2:rest], plain, given.template)

    def is_unusual(self, openings: Tensor) -> bool:
        """Whether the model would rather begin as `plain` does, by its `openings` [top, first]."""
        first, own = self.plain.steps[1], openings[self.top]
        usual = own.max() if first.is_leaf or first.repeats else own[first.label]
        return bool(own[self.hole] < usual)

    def edits(self, tree: Tree, text: str, vocabulary: TreeVocabulary) -> Iterator[Tensor]:
        """The sketch of each way to move a phrase of the plain translation into the hole."""
        nodes = space_like(tree, text)[0].nodes
        words = [(2, 1, step.label, step.tag, 0) for step in self.words]
        asked = takewhile(lambda node: node.word, self.template[2:])
        between = [node._replace(label=node.label or UNKNOWN_TAG) for node in asked]
        for phrase, rest in _take_out(nodes, vocabulary.phrases[self.hole]):
            edited = Tree((nodes[0], *phrase, *between, *rest))
            if fits(edited.with_words(word.strip(" ") for word in edited.words), self.template):
                front = (nodes[0], *(_recased(phrase, str.upper) if text[:1].isupper() else phrase))
                for after in _inside_a_sentence(rest):
                    rows = *_rows(front, vocabulary), *words, *_rows(after, vocabulary)
                    yield torch.tensor(rows)


def keeps_to_flags(sketch: Tensor, source_length: Tensor, options: SearchOptions) -> bool:
    """Whether an edit has the length, the depth and the n-grams that a search would allow."""
    nodes = Decided(*sketch.unbind(1))
    leaves = nodes.label[nodes.is_leaf > 0].tolist()
    fewest, most = map(int, options.leaf_limits(source_length))
    is_shallow = int(nodes.depth.max()) <= options.max_tree_depth
    return fewest <= len(leaves) <= most and is_shallow and not options.blocks(leaves)


def _is_word(step: Step) -> bool:
    return step.is_leaf and step.label != ANY


def _take_out(
    nodes: tuple[Node, ...], label: str
) -> Iterator[tuple[tuple[Node, ...], tuple[Node, ...]]]:
    """Each phrase with this label that has a sibling, at depth 2, and all else below the top."""
    depths = [*(node.depth for node in nodes), 0]
    for start, (depth, own, word) in enumerate(nodes):
        if word is None and own == label and depth > 1:
            stop = next(place for place in count(start + 1) if depths[place] <= depth)
            if depths[start - 1] >= depth or depths[stop] == depth:
                phrase = tuple(n._replace(depth=n.depth - depth + 2) for n in nodes[start:stop])
                yield phrase, nodes[1:start] + nodes[stop:]


def _inside_a_sentence(nodes: tuple[Node, ...]) -> list[tuple[Node, ...]]:
    """The spellings that the model chooses from, since the first word may be a name.

    A determiner is none, though the source's own capital can make the model prefer one.
    """
    lowered, tag = _recased(nodes, str.lower), next(node.label for node in nodes if node.word)
    return [lowered] if tag in _DETERMINERS or lowered == nodes else [nodes, lowered]


def _recased(nodes: tuple[Node, ...], case: Callable[[str], str]) -> tuple[Node, ...]:
    """With this case for the first letter."""
    word, *others = Tree(nodes).words
    end = 1 + word.startswith(" ")
    return Tree(nodes).with_words([case(word[:end]) + word[end:], *others]).nodes


def _rows(nodes: tuple[Node, ...], vocabulary: TreeVocabulary) -> Iterator[tuple[int, ...]]:
    """As those of a sketch."""
    pieces = iter(vocabulary.text.cut(Tree(nodes).words))
    for depth, label, tag in vocabulary.encode(Tree(nodes), lambda _: [x.id for x in next(pieces)]):
        yield depth, tag != PHRASE, label, tag, 0
