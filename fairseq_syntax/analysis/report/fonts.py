"""Finds installed fonts for the characters of a figure."""

import logging
import unicodedata
from collections.abc import Iterator

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

HOUSE_FONT = "DejaVu Sans"  # It comes with matplotlib, and has Latin, Greek and Cyrillic.

_logger = logging.getLogger(__name__)
_reported: set[str] = set()


def families_for(text: str) -> list[str]:
    """The house font, then as many fallbacks as the text needs. Warns once of what none has."""
    families = [HOUSE_FONT]
    letters = {c for c in text if unicodedata.category(c)[0] not in "CZ"}
    missing = _lacking(font_manager.get_font(font_manager.findfont(HOUSE_FONT)), letters)
    installed = _installed_fonts()
    while missing and (font := next(installed, None)):
        if (rest := _lacking(font, missing)) != missing:
            font_manager.fontManager.addfont(str(font.fname))
            families.append(font.family_name)
            missing = rest
    if unreported := sorted(missing - _reported):
        _reported.update(missing)
        _logger.warning(
            "no installed font has %s, so figures show boxes in their place; install a font such "
            "as Noto Sans or Noto Sans CJK (on Debian and Ubuntu: apt install fonts-noto)",
            " ".join(unreported[:12]),
        )
    return families


def _lacking(font: FT2Font, characters: set[str]) -> set[str]:
    return {c for c in characters if not font.get_char_index(ord(c))}


def _installed_fonts() -> Iterator[FT2Font]:
    """Sans-serif first. They are read from disk: matplotlib's cache misses newer fonts."""
    for path in sorted(font_manager.findSystemFonts(), key=lambda p: ("Sans" not in p, p)):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and "LastResort" not in font.postscript_name:  # That one draws boxes.
            yield font
