"""What a user fixes about one output: the top of its tree, its first words, or all its words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from fairseq_syntax.data.tree_batch import link_nodes
from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.scripts import language_code
from fairseq_syntax.syntax.spacing import guess_line, space_like
from fairseq_syntax.syntax.template import NO_TAG, parse_template
from fairseq_syntax.syntax.text import MAX_TOKENS, compose, too_long
from fairseq_syntax.syntax.tree import Node, Tree

ANY = -1
_STAND_IN = " "  # The tag of a word that only keeps the place of a hole.


class Step(NamedTuple):
    """A node of a template."""

    is_leaf: bool
    label: int
    tag: int  # for a leaf: a tag, CONTINUES, or ANY tag
    child: int  # the place of its first child among the steps, or ANY if it has none
    sibling: int  # likewise


@dataclass(frozen=True)
class Steering:
    """It has steps or leaves, never both. The default fixes nothing.

    Attributes:
        leaves: the ids that the output begins with.
        is_complete: the output has no other leaves.
        spellings: if given, the text of each leaf, with its space, which its id may not know.
        joins: if given, whether each leaf must go on with the word of the one before.
    """

    steps: tuple[Step, ...] = ()
    leaves: tuple[int, ...] = ()
    is_complete: bool = False
    spellings: tuple[str, ...] = ()
    joins: tuple[bool, ...] = ()

    @property
    def holes(self) -> int:
        """The number of places where the model is free. With no template, that is the root."""
        return sum(not s.is_leaf and s.child == ANY for s in self.steps) if self.steps else 1

    @property
    def fewest_leaves(self) -> int:
        """The leaves that the steps take, with one for each hole."""
        return self.holes + sum(step.is_leaf for step in self.steps)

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
    def from_template(cls, text: str, vocabularies: Vocabularies) -> "Steering":
        trees, target = vocabularies.require_trees(), vocabularies.target
        nodes = parse_template(text, trees.phrases, trees.tags)
        nodes = _spaced(nodes, vocabularies.folder.target)
        pieces = iter(target.cut([node.word for node in nodes if node.word is not None]))
        rows = []
        for depth, label, word in nodes:
            if word is None:
                rows.append((depth, False, trees.phrases.index(label), ANY))
                continue
            ids = [piece.id for piece in next(pieces)]
            if label == _STAND_IN:
                continue
            if not ids or max(ids) >= trees.size or trees.words.unk() in ids:
                raise InputError(f"the model's vocabulary cannot spell {word.strip()!r}")
            tags = [ANY if label == NO_TAG else trees.tags.index(label)]
            rows += [(depth, True, *leaf) for leaf in zip_longest(ids, tags, fillvalue=CONTINUES)]
        child, sibling = [ANY] * len(rows), [ANY] * len(rows)
        parents, elders, _ = link_nodes([row[0] for row in rows], [0] * len(rows)).tolist()
        for node, (parent, elder) in enumerate(zip(parents, elders)):
            if elder >= 0:
                sibling[elder] = node
            elif parent >= 0:
                child[parent] = node
        return cls(tuple(Step(*row[1:], *links) for row, *links in zip(rows, child, sibling)))


def _spaced(nodes: list[Node], language: str) -> list[Node]:
    """Space a template's words as a detokeniser would, with a stand-in word in each hole."""
    stand_in = "字" if language_code(language) in ("zh", "ja") else "x"
    filled = []
    for node, following in pairwise([*nodes, Node(0, "")]):
        filled.append(node)
        if node.word is None and following.depth <= node.depth:
            filled.append(Node(node.depth + 1, _STAND_IN, stand_in))
    if not filled:
        return []
    tree = Tree(tuple(filled))
    spaced, _ = space_like(tree, guess_line(tree, language))
    return [*spaced.nodes]
