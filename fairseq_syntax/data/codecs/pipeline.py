"""The codec of a data-bin that a user made: fairseq's own encoders, in the usual order.

Raw text is tokenised, then lower-cased or truecased, then cut into pieces. Each step is optional.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from fairseq.data import Dictionary
from fairseq.data.encoders.moses_tokenizer import MosesTokenizer, MosesTokenizerConfig
from fairseq.data.encoders.sentencepiece_bpe import SentencepieceBPE, SentencepieceConfig
from subword_nmt.apply_bpe import BPE

from fairseq_syntax.data.codecs.codec import Piece, TextCodec
from fairseq_syntax.data.codecs.pipeline_files import NO_RAW_TEXT, PipelineSettings
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.text import subwords
from fairseq_syntax.text.languages import language_code, moses_language
from fairseq_syntax.text.spacing import detokenise

_CLITIC = re.compile("▁?(&apos;|')(s|t|re|ll)$")


class Pipeline(TextCodec):
    """A *symbol* is a piece as the dictionary writes it, with its marks."""

    def __init__(
        self, settings: PipelineSettings, folder: DataFolder, language: str, dictionary: Dictionary
    ) -> None:
        self.settings, self.folder, self.language = settings, folder, language
        self.dictionary = dictionary
        self.takes_raw_text = settings.takes_raw_text or language == folder.target
        self.codes = settings.find(folder.bpe_codes(language))
        self.model = settings.find(folder.sentencepiece(language))
        self.truecase = settings.find(folder.truecase(language))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Pipeline, (self.settings, self.folder, self.language, self.dictionary)

    # Text to pieces

    def symbols(self, line: str) -> list[str]:
        """Of raw text. It is refused if the pipeline may have a step that we were not told of."""
        if not self.takes_raw_text:
            raise InputError(
                f"this model takes only text in pieces, through fairseq's commands: {NO_RAW_TEXT}"
            )
        return next(self.ways_to_cut(line))

    def ways_to_cut(self, line: str) -> Iterator[list[str]]:
        """The symbols of raw text, and then those that other tools with these settings give."""
        tokens = self._tokenise(line)
        yield self._cut(self._recase(tokens))
        if self.settings.lowercase:
            yield self._cut(self._tokenise(line.lower()))
        if self.truecase:  # Moses leaves a known spelling alone, and sacremoses's command does not.
            yield self._cut(self._recase(tokens, use_known=False))

    def recut(self, line: str) -> list[str]:
        """The symbols of a line that is tokenised already, and may be in pieces too."""
        if self.settings.bpe and not self._bpe:
            return line.split()
        if self.settings.bpe != "sentencepiece" or subwords.SPACE in line:
            line = "".join(self._tokens(line.split())).strip()
        return self._cut(line.lower() if self.settings.lowercase else line)

    def ids(self, symbols: Iterable[str]) -> list[int]:
        """Text never becomes padding or an end-of-sentence."""
        return [max(self.dictionary.index(symbol), self.dictionary.unk()) for symbol in symbols]

    def pieces(self, symbols: Sequence[str]) -> list[Piece]:
        return [*map(Piece, self.ids(symbols), self._spell(symbols))]

    def split(self, line: str) -> list[str]:
        return [f" {word}" for word in split_words(line)]

    def line(self, line: str) -> list[int]:
        return [*self.ids(self.symbols(line) if line else ()), self.dictionary.eos()]

    def cut(self, words: Sequence[str]) -> list[list[Piece]]:
        """A piece goes to the word in which it begins, so a word may get none."""
        pieces = self.pieces(self.symbols("".join(words).strip(" "))) if words else []
        shares: list[list[Piece]] = [[] for _ in words]
        for piece, word in zip(pieces, subwords.share_out([p.spelling for p in pieces], words)):
            shares[word].append(piece)
        return shares

    def offsets(self, line: str) -> list[int]:
        return [*accumulate(map(subwords.count_characters, self._spell(self.symbols(line))))]

    def is_cut(self, line: str) -> bool | None:
        """It is if it has the marks of pieces, or if nothing could cut it. Raw text has `&amp;`."""
        bpe, symbols = self.settings.bpe, line.split()
        mark = subwords.SPACE if bpe == "sentencepiece" else f"{self.settings.bpe_separator} "
        if not self.takes_raw_text or (bpe and (mark in line or not self._bpe)):
            return True
        if symbols == self.symbols(line):
            return None
        has_tokens = subwords.has_moses_marks(line) and subwords.is_tokenised([line.rstrip()])
        return bool(self.settings.tokenizer) and (has_tokens or self._knows(symbols))

    def read_cut(self, line: str) -> list[int]:
        return [*self.ids(line.split()), self.dictionary.eos()]

    def uncut(self, line: str) -> str:
        return self.join(self._spell(line.split()))

    # Pieces to text

    def spell(self, ids: Sequence[int]) -> list[str]:
        return self._spell([self.dictionary[i] for i in ids])

    def join(self, spellings: Iterable[str]) -> str:
        tokens = "".join(spellings).split()
        return detokenise(tokens, self.language) if self.settings.tokenizer else " ".join(tokens)

    def save(self, folder: DataFolder, language: str) -> None:
        for path in filter(None, (self.codes, self.model, self.truecase)):
            if folder.path != self.folder.path:
                shutil.copyfile(path, folder.path / path.name)

    def _knows(self, symbols: list[str]) -> bool:
        """Whether tokenising and cutting would leave these as they are."""
        is_plain = self.settings.bpe != "sentencepiece" and not self.truecase
        return is_plain and self.dictionary.unk() not in self.ids(symbols)

    def _tokenise(self, line: str) -> str:
        return self._moses.encode(line) if self.settings.tokenizer else line

    def _recase(self, tokens: str, use_known: bool = True) -> str:
        if self.truecase:
            return self._truecaser.truecase(tokens, return_str=True, use_known=use_known)
        return tokens.lower() if self.settings.lowercase else tokens

    def _cut(self, tokens: str) -> list[str]:
        if self.settings.bpe and not self._bpe:
            raise InputError(
                "raw text cannot be cut, since the data was prepared without --bpe-codes or "
                "--sentencepiece-model; give text that is in pieces to fairseq-interactive"
            )
        return (self._bpe(tokens) if self._bpe else tokens).split()

    def _tokens(self, symbols: Sequence[str]) -> list[str]:
        return subwords.spell_pieces(symbols, self.settings.bpe, self.settings.bpe_separator)

    def _spell(self, symbols: Sequence[str]) -> list[str]:
        spellings = self._tokens(symbols)
        if self.settings.tokenizer:
            spellings = subwords.without_moses_marks(spellings)
        return _capitalised(spellings) if self.truecase else spellings

    @cached_property
    def _moses(self) -> MosesTokenizer:
        # Under a name such as `src`, only the dictionary can show that the rules were English.
        has_clitics = any(map(_CLITIC.match, self.dictionary.symbols))
        language = moses_language(self.language) if has_clitics else language_code(self.language)
        config = MosesTokenizerConfig(
            source_lang=language,
            moses_no_dash_splits=self.settings.moses_no_dash_splits,
            moses_no_escape=self.settings.moses_no_escape,
        )
        return MosesTokenizer(config)

    @cached_property
    def _truecaser(self) -> Any:
        from sacremoses import MosesTruecaser

        return MosesTruecaser(load_from=str(self.truecase))

    @cached_property
    def _bpe(self) -> Callable[[str], str] | None:
        if self.model:
            return SentencepieceBPE(SentencepieceConfig(sentencepiece_model=str(self.model))).encode
        if not self.codes:
            return None
        with self.codes.open(encoding="utf-8", newline="\n") as codes:  # fairseq's uses the locale.
            return BPE(codes, separator=self.settings.bpe_separator).process_line


def _capitalised(spellings: list[str]) -> list[str]:
    """Undo truecasing: each sentence begins with a capital."""
    from sacremoses import MosesDetruecaser

    text = "".join(spellings)
    capitalised = "".join(MosesDetruecaser().detruecase(text))
    if len(capitalised) != subwords.count_characters(text):
        return spellings  # As for ß, whose capital is two letters.
    letters = iter(capitalised)
    return ["".join(c if c.isspace() else next(letters) for c in piece) for piece in spellings]
