"""Cuts words into the symbols of a dictionary: SentencePiece pieces, or whole words.

Either way a symbol begins with ▁ where the text has a space, so fairseq's
`--post-process sentencepiece` gives back natural text.
"""

import functools
import io
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import regex
import sentencepiece
from fairseq.data import Dictionary

from fairseq_syntax.data.codecs.codec import Piece, TextCodec
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.text.subwords import SPACE, spell_pieces

_TOKEN = regex.compile(r"\w+(?:[-'’]\w+)*|.", regex.DOTALL)
_LEARNT_AT_ONCE = 1_000  # Characters. The trainer passes over a word of more than 4,192 bytes.
# Protocol buffers merge when joined. These bytes say: normalizer_spec { add_dummy_prefix: false }.
_NO_LEADING_SPACE = b"\x1a\x02\x18\x00"
_LEADING_SPACE = b"\x1a\x02\x18\x01"
_ADDED_SYMBOL = regex.compile(r"madeupword|.*[<>\[\]_]")  # Padding, and tags such as __de__.
_FOREIGN_SHARE = 0.01


def line_words(line: str, whole_words: bool) -> list[str]:
    """The spaced words of a line without a tree. Whole words lose their punctuation."""
    words = split_words(line)
    if not whole_words:
        return [" " + word for word in words]
    tokens = (_TOKEN.findall(word) for word in words)
    return [token for first, *others in tokens for token in (" " + first, *others)]


class Segmenter:
    """Cuts one word at a time, so that no piece spans two of a tree's words.

    Args:
        model: a serialised SentencePiece model, or None to keep words whole.
    """

    def __init__(self, model: bytes | None) -> None:
        self.model = model
        if model is not None:
            self._spaced = sentencepiece.SentencePieceProcessor(model_proto=model)
            self._glued = sentencepiece.SentencePieceProcessor(
                model_proto=model + _NO_LEADING_SPACE
            )

    def __reduce__(self) -> tuple[type, tuple[bytes | None]]:
        return Segmenter, (self.model,)

    @classmethod
    def load(cls, path: Path) -> "Segmenter":
        try:
            return cls(path.read_bytes() or b"empty")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (RuntimeError, ValueError):
            raise InputError(f"{path} is not a SentencePiece model") from None

    @classmethod
    def reuse(cls, path: Path) -> "Segmenter":
        """A user's model, set to mark the space before every word, as our own do."""
        segmenter = cls.load(path)
        if not segmenter._marks_spaces():
            segmenter = cls(bytes(segmenter.model or b"") + _LEADING_SPACE)
        if not segmenter._marks_spaces():
            raise InputError(
                f"{path} does not put a space before its word, as with treat_whitespace_as_suffix; "
                "cut the text with it, run fairseq-preprocess, and pass --add-layers"
            )
        return segmenter

    @classmethod
    def learn(cls, words: Counter[str], size: int) -> "Segmenter":
        """Learn at most `size` BPE pieces that cover every character and normalise nothing."""
        model = io.BytesIO()
        characters = len(set().union(*words)) + 3  # With SentencePiece's own three symbols.
        if size < characters:
            raise InputError(f"--vocab-size {size} is too small: the text needs {characters}")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(
                f"{word[start : start + _LEARNT_AT_ONCE]}\t{count}"
                for word, count in sorted(words.items())
                for start in range(0, len(word), _LEARNT_AT_ONCE)
            ),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        return cls(model.getvalue())

    def inventory(self) -> list[str]:
        """Every piece that the model can produce."""
        if self.model is None:
            return [SPACE]
        model = self._spaced
        ids = range(model.get_piece_size())
        pieces = (
            model.id_to_piece(i) for i in ids if not model.is_control(i) | model.is_unknown(i)
        )
        return [piece for piece in pieces if not {"\r", "\n"} & {*piece}]  # No line has these.

    @functools.cached_property
    def has_bytes(self) -> bool:
        """Whether it cuts a character that it does not know into pieces such as <0xC3>."""
        return bool(self.model) and self._spaced.is_byte(self._spaced.piece_to_id("<0xC3>"))

    def can_spell(self, symbol: str) -> bool:
        return self._glued.unk_id() not in self._glued.encode(symbol.replace(SPACE, " "))

    def normalise(self, word: str) -> str:
        """A spaced word as the model's own rules rewrite it."""
        model = self._spaced if word.startswith(" ") else self._glued
        return model.normalize(word.lstrip(" ")).replace(SPACE, " ")

    def _marks_spaces(self) -> bool:
        return self.normalise(" a").startswith(" ")

    def cut(self, word: str) -> list[str]:
        """The pieces of a spaced word."""
        if self.model is None:
            return [word.replace(" ", SPACE)]
        model = self._spaced if word.startswith(" ") else self._glued
        return model.encode(word.lstrip(" "), out_type=str)


def made_with(dictionary: Dictionary, segmenters: Sequence[Segmenter]) -> bool:
    """Whether nearly all its symbols are these models' pieces, or characters that they lack."""
    pieces = {piece for segmenter in segmenters for piece in segmenter.inventory()}
    others = (s for s in dictionary.symbols if s not in pieces and not _ADDED_SYMBOL.match(s))
    foreign = sum(len(s) > 1 and all(x.can_spell(s) for x in segmenters) for s in others)
    return foreign <= _FOREIGN_SHARE * len(dictionary)


def build_dictionary(words: Counter[str], segmenter: Segmenter, size: int) -> Dictionary:
    """The `size` commonest symbols of these words, or all the segmenter's if `size` is -1."""
    dictionary = Dictionary()
    reserved = set(dictionary.symbols)
    for piece in segmenter.inventory():
        # The bare space must survive the cut: it keeps an unknown word apart from the one before.
        dictionary.add_symbol(piece, n=words.total() if piece == SPACE else 0)
    for word, count in words.items():
        for piece in segmenter.cut(word):
            if piece not in reserved:
                dictionary.add_symbol(piece, n=count)
    dictionary.finalize(nwords=size, padding_factor=1)
    return dictionary


class TextEncoder(TextCodec):
    """The codec of the dictionaries that we build."""

    def __init__(self, segmenter: Segmenter, dictionary: Dictionary) -> None:
        self.segmenter = segmenter
        self.dictionary = dictionary
        self._ids = functools.lru_cache(200_000)(self._word)
        self._pieces = functools.lru_cache(200_000)(self._cut_word)

    def __reduce__(self) -> tuple[type, tuple[Segmenter, Dictionary]]:
        return TextEncoder, (self.segmenter, self.dictionary)

    def split(self, line: str) -> list[str]:
        return line_words(line, whole_words=self.segmenter.model is None)

    def word(self, word: str) -> list[int]:
        return self._ids(word)

    def line(self, line: str) -> list[int]:
        return [*chain.from_iterable(map(self._ids, self.split(line))), self.dictionary.eos()]

    def cut(self, words: Sequence[str]) -> list[list[Piece]]:
        return [*map(self._pieces, words)]

    def spell(self, ids: Sequence[int]) -> list[str]:
        return self._spell([self.dictionary[i] for i in ids])

    def _spell(self, symbols: list[str]) -> list[str]:
        if self.segmenter.has_bytes:
            return spell_pieces(symbols, "sentencepiece")
        return [symbol.replace(SPACE, " ") for symbol in symbols]

    def uncut(self, line: str) -> str:
        return self.join(line.replace(" ", "").replace(SPACE, " ")) if line[:1] == SPACE else line

    def save(self, folder: DataFolder, language: str) -> None:
        if self.segmenter.model:
            folder.sentencepiece(language).write_bytes(self.segmenter.model)

    def _cut_word(self, word: str) -> list[Piece]:
        ids, spellings = self.word(word), self._spell(self.segmenter.cut(word))
        if len(spellings) != len(ids) or "".join(spellings) != word:
            spellings = [word] + [""] * (len(ids) - 1)
        return [*map(Piece, ids, spellings)]

    def _word(self, word: str) -> list[int]:
        """At least one id that is not a bare space. Text never becomes padding or an end."""
        dictionary = self.dictionary
        ids = [max(dictionary.index(piece), dictionary.unk()) for piece in self.segmenter.cut(word)]
        space = dictionary.index(SPACE)
        if not ids or ids[-1] == space != dictionary.unk():
            ids.append(dictionary.unk())
        if ids[0] == dictionary.unk() != space and word.startswith(" "):
            ids.insert(0, space)
        return ids
