"""Constituency trees, kept flat so that nothing recurses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate, repeat
from typing import Any, NamedTuple

from fairseq_syntax.syntax.drawing import draw_svg

ROOT = "ROOT"
UNKNOWN_PHRASE = "X"
UNKNOWN_TAG = "XX"


class Node(NamedTuple):
    """A phrase, or a word with its part-of-speech tag as label. ROOT's children have depth 1."""

    depth: int
    label: str
    word: str | None = None

    @property
    def has_letters(self) -> bool:
        """It is a word with a letter or a digit, and so neither a phrase nor punctuation."""
        return any(map(str.isalnum, self.word or ""))


@dataclass(eq=False)
class Phrase:
    """A node with what lies below it. A leaf has its tag as `label`, one word, and no children.

    `start` and `end` are offsets into a translation's text, or else into the words joined by
    spaces. `source` is the span that it translates, in the line as it was given, if that is known.
    """

    label: str
    words: list[str]
    start: int
    end: int
    source: tuple[int, int] | None = None
    children: list["Phrase"] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Tree:
    """The nodes below ROOT, in the order in which they are written.

    `(ROOT (S (NNS Mice) (VP (VBP run))))` is
    `Node(1, "S"), Node(2, "NNS", "Mice"), Node(2, "VP"), Node(3, "VBP", "run")`.
    A tree with no nodes stands for an empty line or a failed parse.

    A translation's tree also has the `spans` of its words, and may have its nodes' `sources`.
    """

    nodes: tuple[Node, ...] = ()
    spans: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)
    sources: tuple[tuple[int, int] | None, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def pruned(cls, nodes: Iterable[Node]) -> "Tree":
        """The tree of these nodes, less the phrases that have no word below them."""
        kept: list[Node] = []
        for node in nodes:
            while kept and kept[-1].word is None and kept[-1].depth >= node.depth:
                kept.pop()
            kept.append(node)
        while kept and kept[-1].word is None:
            kept.pop()
        return cls(tuple(kept))

    @classmethod
    def flat(cls, words: Iterable[str]) -> "Tree":
        """The fallback for a sentence with no parse: `(ROOT (X (XX word) (XX word)))`."""
        return cls.pruned([Node(1, UNKNOWN_PHRASE), *(Node(2, UNKNOWN_TAG, w) for w in words)])

    def with_words(self, words: Iterable[str]) -> "Tree":
        """The same tree over other words, of which there must be as many."""
        others = iter(words)
        return Tree(
            tuple(n if n.word is None else n._replace(word=next(others)) for n in self.nodes)
        )

    @property
    def is_fallback(self) -> bool:
        """Whether this is a `flat` tree."""
        return self.nodes[:1] == (Node(1, UNKNOWN_PHRASE),) and self == self.flat(self.words)

    @property
    def words(self) -> list[str]:
        return [node.word for node in self.nodes if node.word is not None]

    @property
    def depth(self) -> int:
        """The depth of the deepest word."""
        return max([node.depth for node in self.nodes], default=0)

    def walk(self) -> list[Phrase]:
        """Every node below ROOT, top-down and from left to right."""
        starts = accumulate((len(word) + 1 for word in self.words), initial=0)
        spans = iter(self.spans or [(x, x + len(word)) for x, word in zip(starts, self.words)])
        found: list[Phrase] = []
        path: list[Phrase] = []
        for (depth, label, word), source in zip(self.nodes, self.sources or repeat(None)):
            found.append(Phrase(label, [], 0, 0, source))
            path[depth - 1 :] = found[-1:]
            if depth > 1:
                path[-2].children.append(found[-1])
            if word is not None:
                start, end = next(spans)
                for phrase in path:
                    phrase.start, phrase.end = phrase.start if phrase.words else start, end
                    phrase.words.append(word)
        return found

    def phrases(self, label: str | None = None) -> list[Phrase]:
        """The nodes of `walk` that are no leaves, or only those with this label."""
        return [node for node in self.walk() if node.children and label in (None, node.label)]

    def leaves(self) -> list[Phrase]:
        return [node for node in self.walk() if not node.children]

    def to_nltk(self) -> Any:
        """An `nltk.Tree`, with the words as they are spelt."""
        import nltk

        path = [nltk.Tree(ROOT, [])]
        for depth, label, word in self.nodes:
            path[depth:] = [nltk.Tree(label, [] if word is None else [word])]
            path[-2].append(path[-1])
        return path[0]

    def __str__(self) -> str:
        """One line of brackets, with round brackets in words and tags escaped."""
        parts, open_phrases = [f"({ROOT}"], 1
        for depth, label, word in self.nodes:
            parts.append(")" * (open_phrases - depth) + f" ({escape(label)}")
            if word is not None:
                parts.append(f" {escape(word)})")
            open_phrases = depth + (word is None)
        return "".join(parts) + ")" * open_phrases

    def __reduce__(self) -> tuple[Callable[..., "Tree"], tuple[tuple, ...], object]:
        """Three plain columns are pickled several times faster than a named tuple for each node."""
        offsets = {"spans": self.spans, "sources": self.sources} if self.spans else None
        return _from_columns, tuple(zip(*self.nodes)), offsets

    def _repr_svg_(self) -> str:
        """The drawing that a notebook shows."""
        return draw_svg([Node(0, ROOT), *self.nodes])


def _from_columns(*columns: tuple) -> Tree:
    return Tree(tuple(map(tuple.__new__, repeat(Node), zip(*columns))))


def escape(text: str) -> str:
    """A word or label as it is written between brackets."""
    text = text.replace("(", "-LRB-").replace(")", "-RRB-")
    # NLTK takes a backslash before the closing bracket for an escape.
    return text + " " if text.endswith("\\") else text
