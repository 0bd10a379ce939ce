"""What a user fixes about one output: the top of its tree, its first words, or all its words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from fairseq_syntax.data.annotations.tree_batch import link_nodes
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, TreeVocabulary
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import MAX_TOKENS, check_length, compose, too_long
from fairseq_syntax.syntax.brackets import MAX_DEPTH
from fairseq_syntax.syntax.template import ANY_NODES, ANY_WORD, NO_TAG, cut, parse_template
from fairseq_syntax.syntax.tree import Node, Tree
from fairseq_syntax.text.languages import language_code
from fairseq_syntax.text.spacing import guess_line, space_like

ANY = -1
_IN_HOLE = " "  # Begins the tag of a word that only keeps the place of a hole.


class Step(NamedTuple):
    """A node of a template."""

    is_leaf: bool
    label: int  # or ANY
    tag: int  # for a leaf: a tag, CONTINUES, or ANY tag
    child: int  # the place of its first child among the steps, or ANY if it has none
    sibling: int  # likewise
    repeats: bool = False  # it stands for any number of siblings, or for none

    def shifted(self, by: int) -> "Step":
        """As it is after so many other steps."""
        child, sibling = (ANY if x == ANY else x + by for x in (self.child, self.sibling))
        return self._replace(child=child, sibling=sibling)


WILDCARD = Step(False, ANY, ANY, ANY, ANY, repeats=True)  # Phrases and leaves alike.
_MORE_PIECES = WILDCARD._replace(is_leaf=True, tag=CONTINUES)


@dataclass(frozen=True)
class Steering:
    """The default fixes nothing.

    Attributes:
        steps: the nodes of a template, in written order.
        leaves: the ids that the output begins with.
        is_complete: the output has no other leaves.
        spellings: if given, the text of each leaf, with its space, which its id may not know.
        joins: if given, whether each leaf must go on with the word of the one before.
        template: the nodes that the steps were made from, to hold a finished tree against.
    """

    steps: tuple[Step, ...] = ()
    leaves: tuple[int, ...] = ()
    is_complete: bool = False
    spellings: tuple[str, ...] = ()
    joins: tuple[bool, ...] = ()
    template: tuple[Node, ...] = ()

    @property
    def has_tag_holes(self) -> bool:
        return any(step.is_leaf and step.label == ANY for step in self.steps)

    @property
    def clashes(self) -> list[set[int]]:
        """For each step, the places among `leaves` where the words that it fixes cannot begin."""
        places = range(len(self.leaves))
        clashes = [{*places}]  # After the template's end.
        for step in reversed(self.steps):
            if step.repeats or step.label == ANY or (not step.is_leaf and step.child == ANY):
                clashes.append(set())
            elif step.is_leaf:
                later = clashes[-1]
                clashes.append(
                    {p for p in places if self.leaves[p] != step.label or p + 1 in later}
                )
            else:
                clashes.append(clashes[-1])
        return clashes[:0:-1]

    def with_prefix(self, prefix: "Steering") -> "Steering":
        """This template, for an output that begins so."""
        both = replace(prefix, steps=self.steps, template=self.template)
        if both.steps and 0 in both.clashes[0]:
            raise InputError("the template and the prefix begin with different words")
        return both

    @classmethod
    def from_opening(cls, top: int, first: int) -> "Steering":
        """A tree whose first phrase has the label `top`, and begins with a phrase `first`."""
        phrases = Step(False, top, ANY, child=1, sibling=3), Step(False, first, ANY, ANY, sibling=2)
        return cls((*phrases, WILDCARD, WILDCARD))

    @classmethod
    def from_tokens(cls, tokens: Sequence[int], eos: int) -> "Steering":
        """A prefix as fairseq has it. One that reaches the end-of-sentence is complete."""
        if eos in tokens:
            return cls(leaves=tuple(tokens[: tokens.index(eos)]), is_complete=True)
        return cls(leaves=tuple(tokens))

    @classmethod
    def from_text(cls, text: str, vocabularies: Vocabularies, is_complete: bool) -> "Steering":
        """The beginning of the output, or all of it, as raw text."""
        if problem := too_long(text):
            raise InputError(problem)
        given = cls.from_words(vocabularies.target.split(compose(text)), vocabularies, is_complete)
        if (size := len(given.leaves)) > MAX_TOKENS:
            raise InputError(f"the text has {size:,} tokens; the limit is {MAX_TOKENS:,}")
        return given

    @classmethod
    def from_words(
        cls, words: Iterable[str], vocabularies: Vocabularies, is_complete: bool
    ) -> "Steering":
        """The same, from spaced words."""
        pieces = [*chain(*vocabularies.target.cut([*words]))]
        leaves, spellings = zip(*pieces) if pieces else ((), ())
        return cls(leaves=leaves, is_complete=is_complete, spellings=spellings)

    @classmethod
    def from_template(
        cls, given: str | Tree, vocabularies: Vocabularies, depth: int | None = None
    ) -> "Steering":
        """From brackets or a tree, cut below `depth`."""
        trees, target = vocabularies.require_trees(), vocabularies.target
        if isinstance(given, str):
            given = Tree((*parse_template(given, trees.phrases, trees.tags),))
        template = cut(given.with_words(map(compose, given.words)).nodes, depth or MAX_DEPTH)
        check_length(len(template))
        for _, label, word in template:
            if label not in (NO_TAG, ANY_NODES, *(trees.phrases if word is None else trees.tags)):
                raise InputError(f"the model has no label {label[:40]!r}")
        nodes = _spaced(template, vocabularies.folder.target)
        pieces = iter(target.cut([node.word for node in nodes if node.word is not None]))
        depths, steps = [], []
        for level, label, word in nodes:
            if word is None:
                new = [Step(False, trees.phrases.index(label), ANY, ANY, ANY)]
            else:
                new = _leaves(label, word, [piece.id for piece in next(pieces)], trees)
            steps += new
            depths += [level] * len(new)
        parents, elders, _ = link_nodes(depths, [0] * len(steps)).tolist()
        for node, (parent, elder) in enumerate(zip(parents, elders)):
            if elder >= 0:
                steps[elder] = steps[elder]._replace(sibling=node)
            elif parent >= 0:
                steps[parent] = steps[parent]._replace(child=node)
        return cls(tuple(steps), template=tuple(template))


def _leaves(label: str, word: str, ids: list[int], trees: TreeVocabulary) -> list[Step]:
    """The steps for a word of a spaced template, whose pieces are `ids`."""
    if label in (_IN_HOLE, ANY_NODES):
        return [WILDCARD] if label == ANY_NODES else []
    if label.startswith(_IN_HOLE):
        return [Step(True, ANY, trees.tags.index(label[1:]), ANY, ANY), _MORE_PIECES]
    if not ids or max(ids) >= trees.size or trees.words.unk() in ids:
        hint = f"; the wildcard is ({ANY_NODES})" if word.strip() == ANY_NODES else ""
        raise InputError(f"the model's vocabulary cannot spell {word.strip()!r}{hint}")
    tags = [ANY if label == NO_TAG else trees.tags.index(label)]
    return [Step(True, *leaf, ANY, ANY) for leaf in zip_longest(ids, tags, fillvalue=CONTINUES)]


def _spaced(nodes: list[Node], language: str) -> list[Node]:
    """Space a template's words as a detokeniser would, with a stand-in word in each hole."""
    stand_in = "字" if language_code(language) in ("zh", "ja") else "x"
    filled = []
    for node, following in pairwise([*nodes, Node(0, "")]):
        if node.label == ANY_NODES:
            filled.append(node._replace(word=stand_in))
        elif node.word == ANY_WORD:
            filled.append(Node(node.depth, _IN_HOLE + node.label, stand_in))
        else:
            filled.append(node)
            if node.word is None and following.depth <= node.depth:
                filled.append(Node(node.depth + 1, _IN_HOLE, stand_in))
    if not filled:
        return []
    tree = Tree(tuple(filled))
    spaced, _ = space_like(tree, guess_line(tree, language))
    return [*spaced.nodes]
