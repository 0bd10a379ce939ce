"""The names of languages, and the scripts that are written without spaces between words."""

import langcodes
import regex

# For a character class of the `regex` package.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}"
    r"\p{Line_Break=Complex_Context}"  # Thai, Lao, Khmer, Burmese and the Tai scripts.
)
# Chinese and Japanese, with their punctuation. Unlike Thai, they have no space between sentences.
WIDE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\u3000-\u303f\u30fb\u30fc\uff00-\uffef"

_WIDE_END = regex.compile(rf"[{WIDE}][\p{{Pf}}]*$")


def language_code(name: str) -> str:
    """The language alone, in two letters if it has them: zh for zh-CN, zh_Hans, ZH and zho."""
    first = regex.split("[-_.]", name.lower())[0]
    try:
        return langcodes.standardize_tag(first, macro=True).partition("-")[0]
    except ValueError:  # As for fairseq's `src`, which may be any name.
        return first


def space_between(before: str, after: str) -> str:
    """What parts two sentences."""
    return " " if before and after and not _WIDE_END.search(before) else ""
