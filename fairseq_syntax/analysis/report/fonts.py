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
    for path, font in _installed_fonts() if missing else ():
        if (rest := _lacking(font, missing)) != missing:
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            if not (missing := rest):
                break
    if unreported := sorted(missing - _reported):
        _reported.update(missing)
        _logger.warning(_advice(unreported))
    return families


def _lacking(font: FT2Font, characters: set[str]) -> set[str]:
    return {c for c in characters if not font.get_char_index(ord(c))}


def _installed_fonts() -> Iterator[tuple[str, FT2Font]]:
    """Sans-serif first. They are read from disk: matplotlib's cache misses newer fonts."""
    for path in sorted(font_manager.findSystemFonts(), key=lambda p: ("Sans" not in p, p)):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and "LastResort" not in font.postscript_name:  # That one draws boxes.
            yield path, font


def _advice(characters: list[str]) -> str:
    is_cjk = any(unicodedata.name(c, "").startswith(("CJK", "HIRA", "HANGUL")) for c in characters)
    font, package = ("Noto Sans CJK", "cjk") if is_cjk else ("Noto Sans", "core")
    shown = " ".join(characters[:12]) + " …" * (len(characters) > 12)
    return (
        f"no installed font has {shown}, so figures show boxes in their place; "
        f"install {font} (on Debian and Ubuntu: apt install fonts-noto-{package})"
    )
