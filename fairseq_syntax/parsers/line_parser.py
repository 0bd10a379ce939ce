"""Gets one record for each line from a parser, whatever the lines hold and the parser does."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.batches import batch_by_length
from fairseq_syntax.io.lines import split_words, too_many_bytes
from fairseq_syntax.text.languages import UNSPACED, compiled

DEFAULT_BATCH_SIZE = 64
MAX_PARSED_TOKENS = 500

_USUAL_TOKENS = 50
_EASY_LINE = "a b c ."
# In a script that is written without spaces, each character counts. Its vowel signs do not.
_ROUGH_TOKEN = rf"[^\W{UNSPACED}]{{1,20}}|[^ \p{{M}}]"

Record = TypeVar("Record")


class LineParser(Generic[Record]):
    """A back end's `parse_batch`, made safe.

    `fit` checks a record against its line and completes it, or raises InputError. `fallback`
    makes the record of a line with no parse.
    """

    def __init__(
        self,
        parse_batch: Callable[[list[str]], list[Record]],
        fit: Callable[[Record, str], Record],
        fallback: Callable[[str], Record],
    ) -> None:
        self._parse_batch, self._fit, self._fallback = parse_batch, fit, fallback
        self._check_health()

    def parse(
        self, lines: Sequence[str], batch_size: int = DEFAULT_BATCH_SIZE
    ) -> list[tuple[Record, str | None]]:
        """Each line's record, in order, with the reason if it is a fallback."""
        # No reader would take the fallback of a line with too many bytes, so it counts as empty.
        unreadable = [*map(too_many_bytes, lines)]
        lines = ["" if why else " ".join(split_words(x)) for x, why in zip(lines, unreadable)]
        results: dict[int, tuple[Record, str | None]] = {}
        sizes = {}
        for index, line in enumerate(lines):
            size = len(compiled(_ROUGH_TOKEN).findall(line)) or len(line)
            if 0 < size <= MAX_PARSED_TOKENS:
                sizes[index] = size
            else:
                problem = f"it has about {size:,} tokens; the limit is {MAX_PARSED_TOKENS}"
                results[index] = self._fallback(line), problem if size else unreadable[index]
        budget = batch_size * _USUAL_TOKENS
        for batch in batch_by_length(sizes, sizes.__getitem__, budget, _USUAL_TOKENS):
            results.update(zip(batch, self._parse_or_retry([lines[index] for index in batch])))
        return [results[index] for index in range(len(lines))]

    def _parse_or_retry(self, lines: list[str]) -> list[tuple[Record, str | None]]:
        try:
            records = self._parse_batch(lines)
            if len(records) != len(lines):
                raise InputError(f"lines: {len(lines)}, parses: {len(records)}")
        except Exception as error:
            problem = f"the parser failed: {describe(error)}"
        else:
            return [self._fit_or_fall_back(*pair) for pair in zip(records, lines)]
        # Only here, with the traceback gone, is a failed batch's GPU memory free again.
        if len(lines) > 1:
            return [result for line in lines for result in self._parse_or_retry([line])]
        self._check_health()
        return [(self._fallback(lines[0]), problem)]

    def _fit_or_fall_back(self, record: Record, line: str) -> tuple[Record, str | None]:
        try:
            return self._fit(record, line), None
        except InputError as error:
            return self._fallback(line), str(error)

    def _check_health(self) -> None:
        """Stop if the parser itself is broken, rather than fill a corpus with fallbacks."""
        try:
            self._parse_batch([_EASY_LINE])
        except Exception as error:
            problem = f"the parser fails even on {_EASY_LINE!r}: {describe(error)}"
            raise InputError(problem) from error


def describe(error: BaseException) -> str:
    """A library's exception, on one line."""
    message = " ".join(str(error).split())[:500]
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"
