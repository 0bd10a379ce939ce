"""The names of languages, and the scripts that are written without spaces between words."""

import functools
import re
from collections.abc import Sequence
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
_SIDES = ("src", "tgt", "trg")  # They are the codes of languages too, but never meant so.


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


def moses_language(name: str) -> str:
    """The code for Moses's rules. A name such as `tgt` gets its default, which is English."""
    code = language_code(name)
    return code if len(code) == 2 and name.lower() not in _SIDES else "en"


def is_language(name: str) -> bool:
    """Whether it begins with a language's code. mBART's `en_XX` does, and `old_french` does not."""
    import langcodes

    first, *others = re.split("[-_]", name)
    return langcodes.tag_is_valid(first) and (len(first) == 2 or all(len(x) <= 4 for x in others))


def gaps_between(sentences: Sequence[str]) -> list[str]:
    """What parts each of a line's sentences from the next. An empty one takes no room."""
    last = max((place for place, text in enumerate(sentences) if text), default=0)
    ends = (text[-10:] if place < last else "" for place, text in enumerate(sentences))
    return [" " if end and not compiled(_WIDE_END).search(end) else "" for end in ends]
