"""Cuts text into sentences with Punkt. benchmarks/splitting.py measures it."""

import functools
from itertools import pairwise

import punkt
import regex

from fairseq_syntax.io.lines import SPACES, too_many_bytes
from fairseq_syntax.text.languages import moses_language

_MODELS = {
    **{"cs": "czech", "da": "danish", "de": "german", "el": "greek", "es": "spanish"},
    **{"et": "estonian", "fi": "finnish", "fr": "french", "it": "italian", "ml": "malayalam"},
    **{"nl": "dutch", "pl": "polish", "pt": "portuguese", "sl": "slovene"},
    **{"sv": "swedish", "tr": "turkish", **dict.fromkeys(("nb", "nn", "no"), "norwegian")},
}
_STOPS = ".?!\u061f\u0589\u1362\u104b\u17d4"  # And Arabic, Armenian, Ethiopic, Burmese and Khmer.
# These write an ordinal as in `im 19. Jahrhundert`.
_WITH_ORDINAL_DOTS = regex.compile("cs|da|de|et|eu|fi|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")
_ORDINAL = regex.compile(r"(?<![\w.,:])[0-9]{1,3}\.$")
# Marks that Punkt leaves to the next sentence. It takes German's “ for an opening quote.
_CLOSING = regex.compile(r"\p{P}+(?=\s|$)|[”’」』]*")
_CLOSING_APART = r"""["')\]}’”»]+?(?:\s+|$)"""  # Punkt's own list has French's opening « too.
_PLAIN_END = regex.compile(r"(?<!\S)\p{Ll}{4,}\.$")
# Ends that Punkt's Russian lacks: an ellipsis, `$20 млн.`, `1990-х.` and `т. д.` before a capital.
# A name may follow the `г.` of a year, so that needs a word that is none.
_RUSSIAN_END = regex.compile(
    r"""(\.\.\.|…|\d[ -](?!гг?\.)[а-я]{1,4}\.|\bт\. ?[дп]\.)["»]?(?= ["«]?\p{Lu})"""
    r"|\d гг?\.(?= (Во?|На|По|При|За|Из|Для|Но|Однако|Он[аи]?|Это|Как|Также|После) )"
)
_CHINESE_SPEAKER = regex.compile(r"[^，：“]{1,20}(说|道|问|表示|称)。")  # As in `“走吧！”他说。`


def split(text: str, language: str) -> list[str]:
    """At least one sentence. Together they hold all the text's characters but for spaces."""
    code = moses_language(language)
    parts = (part.strip(SPACES) for line in text.split("\n") for part in _split_line(line, code))
    return [part for part in parts if part.strip() or too_many_bytes(part)] or [text]


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _split_line(line: str, code: str) -> list[str]:
    if too_many_bytes(line):
        return [line]
    spans = _punkt("zh" if "。" in line else code).span_tokenize(line)
    ends = {_past_closing_marks(line, end) for _, end in spans}
    if code == "ru":
        ends |= {end.end() for end in _RUSSIAN_END.finditer(line)}
    first, *others = (line[a:b] for a, b in pairwise([0, *sorted(ends - {len(line)}), len(line)]))
    sentences = [first]
    for part in others:
        if _goes_on(sentences[-1], part, code):
            sentences[-1] += part
        else:
            sentences.append(part)
    return sentences


def _past_closing_marks(line: str, end: int) -> int:
    """In Chinese no space shows whose a straight quote is, so those before it are counted."""
    if line.startswith('"', end) and line.count('"', 0, end) % 2:
        end += 1
    return _CLOSING.match(line, end).end()


def _goes_on(sentence: str, part: str, code: str) -> bool:
    """Whether Punkt's cut between these two is a false one."""
    if not (has_letters(part) and has_letters(sentence)) or sentence.endswith(","):
        return True
    if _WITH_ORDINAL_DOTS.fullmatch(code) and _ORDINAL.search(sentence[-20:]):
        return True
    if sentence.endswith(("”", '"')) and _CHINESE_SPEAKER.fullmatch(part):
        return True
    if sentence.endswith(("。", "！", "？")):
        return False
    # As in `"Stop!" she said` and `Jr. came`. Text that has no capitals gives no such sign.
    is_lower = part.lstrip(SPACES + "-–—")[:1].islower()
    return is_lower and not sentence.islower() and not _PLAIN_END.search(sentence[-50:])


@functools.cache
def _punkt(code: str) -> punkt.PunktSentenceTokenizer:
    """A language with no model of its own has English's abbreviations."""
    try:
        rules = punkt.rules_for_language(code)
    except LookupError:
        rules = punkt.LanguageVars((*_STOPS,), boundary_realignment_pattern=_CLOSING_APART)
    model = punkt.tokenizer_for(_MODELS.get(code, "english"), prefixes=True).params
    if code == "ru":  # Its model takes many common words for abbreviations; Moses's list does not.
        model = punkt.with_nonbreaking_prefixes(punkt.PunktParameters(), "russian")
        model.abbrev_types |= {"дж", "прим"}
    return punkt.PunktSentenceTokenizer(model, rules=rules)
