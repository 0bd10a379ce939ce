"""Dependency graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairseq_syntax.errors import InputError

ROOT_RELATION = "root"
UNKNOWN_RELATION = "dep"
UNKNOWN_UPOS = "X"


class Token(NamedTuple):
    """A token as the text spells it. German `im` has size 2: it holds the words `in` and `dem`."""

    text: str
    size: int
    space_after: bool


@dataclass(frozen=True)
class Graph:
    """A sentence's syntactic words, each with its head, relation and UPOS tag.

    Heads count from 1, and 0 is the root; several words may hang from it. `parser` is the JSON
    of the settings that made the parse, where known. A graph with no words is an empty line.
    """

    words: tuple[str, ...] = ()
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = ()
    text: str = ""
    parser: str | None = None
    is_fallback: bool = False

    @classmethod
    def chain(cls, words: Iterable[str]) -> "Graph":
        """The marked fallback for a sentence with no parse: each word hangs from the one before."""
        words = tuple(words)
        return cls(
            words=words,
            heads=tuple(range(len(words))),
            relations=tuple(UNKNOWN_RELATION if i else ROOT_RELATION for i in range(len(words))),
            tags=(UNKNOWN_UPOS,) * len(words),
            tokens=tuple(Token(word, 1, True) for word in words),
            text=" ".join(words),
            is_fallback=bool(words),
        )


class HeadError(InputError):
    """Heads that do not form a forest. `index` is a word at fault, counted from 0."""

    def __init__(self, problem: str, index: int = 0) -> None:
        super().__init__(problem)
        self.index = index


def check_heads(heads: Sequence[int]) -> None:
    """Raise HeadError unless each word's heads lead to the root. Takes linear time."""
    for index, head in enumerate(heads):
        if not 0 <= head <= len(heads):
            raise HeadError(f"head {head} is outside this sentence of {len(heads)} words", index)
    first_visitor = [-1] + [0] * len(heads)
    for start in range(1, len(heads) + 1):
        word = start
        while not first_visitor[word]:
            first_visitor[word] = start
            word = heads[word - 1]
        if first_visitor[word] == start:
            raise HeadError(f"the heads form a cycle through word {word}", word - 1)


def join_tokens(tokens: Iterable[Token]) -> str:
    """The text that these tokens spell."""
    return "".join(token.text + " " * token.space_after for token in tokens).removesuffix(" ")
