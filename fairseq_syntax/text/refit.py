"""Ties a tree's words to somebody else's pieces, by counting the characters that are not spaces.

A tree is *fitted* to a text if its words, joined, are just those characters.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spacing import space_like
from fairseq_syntax.text.subwords import Cutting

# What may lie between a parser's words and a pipeline's, besides their case.
_RESPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda word: word,
    Cutting(tokenizer="moses").undo,
    lambda word: unicodedata.normalize("NFKC", word),
    lambda word: unicodedata.normalize("NFD", word),
    str.lower,
)


def fit_to_text(tree: Tree, text: str, detokenise: Callable[[list[str]], str]) -> tuple[Tree, bool]:
    """The fitted tree, and whether a word was rewritten by more than its case or its encoding.

    A tokeniser's spaces need not be the parser's, so they count only where the two disagree.
    """
    characters = "".join(text.split())
    for respell in _RESPELLINGS:
        with suppress(InputError):
            respelt = tree.with_words("".join(respell(word).split()) or word for word in tree.words)
            fitted, is_rewritten = space_like(respelt, characters)
            if not is_rewritten:
                return _without_spaces(fitted), False
    return _without_spaces(space_like(tree, detokenise([text]))[0]), True


def _without_spaces(tree: Tree) -> Tree:
    return tree.with_words(word.strip() for word in tree.words)


def move_to_pieces(
    tree: Tree, pieces: Sequence[str], shown: Sequence[str], may_split: bool
) -> Tree:
    """A tree that is fitted to `pieces`, refitted to the same pieces as they are `shown`.

    A piece stays whole, in the word in which it begins, unless it is shown as it is and
    `may_split`. A word that is left with nothing is dropped. No spelling may hold a space.
    """
    ends, shown_ends = ([0, *accumulate(map(len, spellings))] for spellings in (pieces, shown))
    cuts = [0]
    for end in accumulate(map(len, tree.words)):
        last = bisect_left(ends, end)
        is_split = may_split and pieces[last - 1] == shown[last - 1]
        cuts.append(shown_ends[last] - (ends[last] - end if is_split else 0))
    text = "".join(shown)
    cuts[-1] = len(text)
    moved = tree.with_words(text[start:end] for start, end in pairwise(cuts))
    return Tree.pruned(node for node in moved.nodes if node.word != "")
