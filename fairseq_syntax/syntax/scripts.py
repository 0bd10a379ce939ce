"""The names of languages, and the scripts that are written without spaces between words."""

import functools
import re
from typing import Any

# For a character class of the `regex` package.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}"
    r"\p{Line_Break=Complex_Context}"  # Thai, Lao, Khmer, Burmese and the Tai scripts.
)
# Chinese and Japanese, with their punctuation. Unlike Thai, they have no space between sentences.
WIDE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\u3000-\u303f\u30fb\u30fc\uff00-\uffef"

_WIDE_END = rf"[{WIDE}]\p{{Pf}}*$"
_CHINESE = ("cmn", "chi")


@functools.cache
def compiled(pattern: str) -> Any:
    """A pattern of the `regex` package. `doctor` must run where no library can be imported."""
    import regex

    return regex.compile(pattern)


def language_code(name: str) -> str:
    """The language alone, in two letters if it has them: zh for zh-CN, zh_Hans, ZH and zho.

    A name that is no language's code comes back in lower case, since fairseq takes any name.
    """
    import langcodes

    name = name.lower()
    first = re.split("[-_]", name)[0]
    if first in _CHINESE:
        return "zh"
    if not (len(name) == 2 or is_language(name)):
        return name
    short = first if len(first) == 2 else str(langcodes.Language.get(first).language)
    return short if len(short) == 2 else first


def is_language(name: str) -> bool:
    """Whether it begins with a language's code. mBART's `en_XX` does, and `old_french` does not."""
    import langcodes

    first, *others = re.split("[-_]", name)
    return langcodes.tag_is_valid(first) and (len(first) == 2 or all(len(x) <= 4 for x in others))


def space_between(before: str, after: str) -> str:
    """What parts two sentences."""
    return " " if before and after and not compiled(_WIDE_END).search(before[-10:]) else ""
