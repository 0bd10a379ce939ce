"""The symbols of target trees, and trees as arrays of their ids."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fairseq.data import Dictionary

from fairseq_syntax.data.segmenter import SPACE
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG, Node, Tree

# An encoded tree is one row (depth, label, tag) for each node below ROOT, in written order.
# A word's pieces are neighbouring leaves; the first has the word's tag.
Row = tuple[int, int, int]
PHRASE = -1  # In place of a tag: the node is a phrase, and its label is a phrase id.
CONTINUES = 0  # The tag of a piece that continues the word.


@dataclass(frozen=True)
class TreeVocabulary:
    """Words, phrase labels and tags have separate ids, so a word spelt `NP` is only a word."""

    words: Dictionary
    phrases: Sequence[str]
    tags: Sequence[str]
    size: int = field(init=False)  # Of `words` at first: fairseq-generate adds to it as it scores.

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", len(self.words))

    @classmethod
    def build(
        cls, words: Dictionary, phrases: Iterable[str], tags: Iterable[str]
    ) -> "TreeVocabulary":
        return cls(
            words,
            sorted({UNKNOWN_PHRASE, *phrases}),
            ["(continues)", *sorted({UNKNOWN_TAG, *tags})],
        )

    @cached_property
    def _ids(self) -> tuple[dict[str, int], ...]:
        return tuple({name: i for i, name in enumerate(n)} for n in (self.phrases, self.tags))

    def encode(self, tree: Tree, encode_word: Callable[[str], list[int]]) -> list[Row]:
        """The rows of a spaced tree. A label that training never saw becomes X or XX."""
        phrases, tags = self._ids
        unknown_phrase, unknown_tag = phrases[UNKNOWN_PHRASE], tags[UNKNOWN_TAG]
        rows = []
        for depth, label, word in tree.nodes:
            if word is None:
                rows.append((depth, phrases.get(label, unknown_phrase), PHRASE))
            else:
                tag = tags.get(label, unknown_tag)
                for piece in encode_word(word):
                    rows.append((depth, piece, tag))
                    tag = CONTINUES
        return rows

    def decode(self, rows: Iterable[Row], spellings: Iterable[str] = ()) -> Tree:
        """The tree with whole words and their tags. `spellings` replace its first leaves' text."""
        nodes: list[Node] = []
        spelt = iter(spellings)
        for depth, label, tag in rows:
            if tag == PHRASE:
                nodes.append(Node(depth, self.phrases[label]))
                continue
            piece = next(spelt, self.words[label].replace(SPACE, "")).replace(" ", "")
            if tag == CONTINUES:
                nodes[-1] = nodes[-1]._replace(word=f"{nodes[-1].word}{piece}")
            else:
                nodes.append(Node(depth, self.tags[tag], piece))
        return Tree.pruned(node for node in nodes if node.word != "")
