"""The one interface between natural text and a dictionary's pieces.

A *spaced* word or spelling begins with a space if the text has one before it. Joined with nothing
between them, they are the text: ` It`, ` does`, `n't`, `.`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from fairseq.data import Dictionary

from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.text.subwords import count_characters


class Piece(NamedTuple):
    id: int
    spelling: str  # Spaced, and true to the text even where the id is <unk>.


class TextCodec(ABC):
    """Text to ids and back, the same way in preprocessing and at inference."""

    dictionary: Dictionary

    @abstractmethod
    def split(self, line: str) -> list[str]:
        """The spaced words of raw text."""

    @abstractmethod
    def cut(self, words: Sequence[str]) -> list[list[Piece]]:
        """The pieces of each of a sentence's spaced words."""

    @abstractmethod
    def spell(self, ids: Sequence[int]) -> list[str]:
        """The spaced spelling of each of a sentence's ids."""

    @abstractmethod
    def uncut(self, line: str) -> str:
        """Raw text, from a line that is in pieces, or of which `is_cut` is None."""

    @abstractmethod
    def save(self, folder: DataFolder, language: str) -> None:
        """Write the files that it needs besides the dictionary."""

    def is_cut(self, line: str) -> bool | None:
        """Whether a line shows its text to be in pieces, or None if that would change nothing."""
        return None

    def read_cut(self, line: str) -> list[int] | None:
        """The ids of a line that is in pieces, if they are to be taken as they are."""
        return None

    def join(self, spellings: Iterable[str]) -> str:
        """Natural text, from spaced spellings."""
        return "".join(spellings).strip(" ")

    def word(self, word: str) -> list[int]:
        """The ids of a spaced word that stands alone."""
        return [piece.id for piece in self.cut([word])[0]]

    def line(self, line: str) -> list[int]:
        """The ids of raw text, with the closing end-of-sentence."""
        return [*(piece.id for piece in chain(*self.cut(self.split(line)))), self.dictionary.eos()]

    def show(self, ids: Sequence[int]) -> list[str]:
        """As `spell`, but padding, <s> and </s> spell nothing, as in fairseq's output."""
        unknown = self.dictionary.unk()
        spellings = iter(self.spell([i for i in ids if i >= unknown]))
        return [next(spellings) if i >= unknown else "" for i in ids]

    def text(self, ids: Iterable[int], unknown: str = "<unk>") -> str:
        """The natural text of ids, which may include padding and an end-of-sentence."""
        ids = [i for i in ids if i >= self.dictionary.unk()]
        unk = self.dictionary.unk()
        pairs = zip(ids, self.spell(ids))
        return self.join(s.replace("<unk>", unknown) if i == unk else s for i, s in pairs)

    def offsets(self, line: str) -> list[int]:
        """Where each piece of raw text ends in it, counting every character but spaces."""
        ends, start, words = [], 0, self.split(line)
        for word, pieces in zip(words, self.cut(words)):
            end = start + count_characters(word)
            # An unknown piece does not show how much it stands for, so each word is measured anew.
            sizes = (len(s.strip(" ")) for s in self.spell([piece.id for piece in pieces[:-1]]))
            ends += [min(start + size, end) for size in accumulate(sizes)]
            if pieces:
                ends.append(end)
            start = end
        return ends
