"""Results as text: a table for the terminal, or JSON."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from numbers import Integral, Real
from typing import Any

from tabulate import tabulate

MISSING = "–"

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text, with an escape such as `\\x1b` for each character that a terminal would obey."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def format_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    formats: str | Sequence[str] = ".2f",
    text_columns: int | None = None,
) -> str:
    """Aligned columns: text to the left and as it is, even `007`; numbers to the right.

    `formats` is the format of floats, for the table or for each column. None and NaN are a dash.
    Where numbers come formatted, `text_columns` says how many leading columns are text.
    """
    rows = list(rows)
    specs = [formats] * len(headers) if isinstance(formats, str) else formats
    cells = [[format_cell(value, spec) for value, spec in zip(row, specs)] for row in rows]
    sides = ["left" if any(isinstance(v, str) for v in c) else "right" for c in zip(*rows)]
    if text_columns is not None:
        sides = ["left" if index < text_columns else "right" for index in range(len(sides))]
    return tabulate(cells, [*map(visible, headers)], disable_numparse=True, colalign=sides or None)


def format_cell(value: object, spec: str = ".2f") -> str:
    """One value as a table shows it."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return format(value, spec) if math.isfinite(value) else MISSING
    return MISSING if value is None else visible(str(value))


def to_json(results: object) -> str:
    """Strict JSON, with null for NaN and infinity. Takes dataclasses, arrays and paths too."""
    finite = json.loads(json.dumps(results, default=_plain), parse_constant=lambda _: None)
    return json.dumps(finite, ensure_ascii=False, indent=2)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
