"""Parts a line into the text that the model reads, and its markup."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import regex

from fairseq_syntax.errors import InputError
from fairseq_syntax.hub.markup.tags import BLOCKS, Tag, find_tags
from fairseq_syntax.hub.offsets import Span
from fairseq_syntax.io.lines import check_unicode, compose, too_many_bytes
from fairseq_syntax.text.languages import WIDE

MAX_MARKUP = 5_000  # Tags in a line, and placeholders too.

_PRINTF = r"%(?:\d+\$|\(\w+\))?(?:[-+#]*[\d*]+|[+#])?(?:\.[\d*]+)?(?:hh|ll|[hlLjzt])?"
_NAME = r"[\p{LC}\d_.+-]"
_KINDS = (
    rf"(?<!\p{{LC}})(?i:(?:https?|ftp)://|www\.)(?:[^\s<>\"()\p{{Pi}}\p{{Pf}}„…{WIDE}]|\(\w*\))+"
    r"(?<![.,;:!?'\]*])",
    rf"(?<!{_NAME}){_NAME}+@{_NAME}+\.\p{{LC}}+",
    r"\{\{\{?[^{}]*\}?\}\}|[$%#]\{[^{}]*\}|\{[^\s{}]*\}|\{\w+, *(?:number|date|time)\b[^{}]*\}",
    # German's `5%ige` is text, and `%dx` is not.
    rf"(?<!\d)\d*%%|%%|{_PRINTF}[a-zA-Z@](?!\p{{LC}})|(?<!\d){_PRINTF}[dsu]",
    r"(?:(?<![a-zA-Z])[a-zA-Z]+)?<[\w/](?:[^\s>]|(?<=,) ){0,200}>+",  # As in `List<String>`.
)
# Those that touch, as in `%d:%02d`, count as one.
PLACEHOLDER = regex.compile("(?:{0})(?:[-/:.,=_@]?(?:{0}))*".format("|".join(_KINDS)))
_SIGN = re.compile(r"[<{%@]|://|www\.", re.IGNORECASE)
_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(plural|select|selectordinal)\s*,")
_CHARACTER = regex.compile(r"&#?\w{1,32};|\X")
_SPACED = regex.compile(r"[\p{LC}\d]{2}")


@dataclass
class Line:
    """A line as it was `given`, and its plain `text`, in which a number stands for a placeholder.

    Attributes:
        is_escaped: it has entities, and so must its translation.
        origins: the span in `given` of each character of `text`; empty if the two are the same.
        tags: each, after its offset in `text`.
        placeholders: for each stand-in, the placeholder as it was written.
    """

    given: str
    text: str
    is_escaped: bool = False
    origins: list[Span] = field(default_factory=list)
    tags: list[tuple[int, Tag]] = field(default_factory=list)
    placeholders: dict[str, str] = field(default_factory=dict)

    @property
    def has_markup(self) -> bool:
        return self.is_escaped or bool(self.placeholders)

    def origin(self, start: int, end: int) -> Span:
        return (self.origins[start][0], self.origins[end - 1][1]) if self.origins else (start, end)

    def blocks(self) -> list[str]:
        """The text, cut at tags such as `<p>`. Stand-ins become names: `21.` is an ordinal."""
        if not self.has_markup:
            return [self.text]
        text = re.sub(r"\d+", self._as_name, self.text)
        ends = [offset for offset, tag in self.tags if tag.name in BLOCKS]
        return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]

    def hide(self, text: str) -> str:
        """Text for the output, such as a prefix, with stand-ins for this line's placeholders."""
        waiting: dict[str, list[str]] = {}
        for number, written in self.placeholders.items():
            waiting.setdefault(html.unescape(written), []).append(number)

        def stand_in(found: regex.Match[str]) -> str:
            beside = text[found.start() - 1 : found.start()] + text[found.end() : found.end() + 1]
            numbers = waiting.get(html.unescape(found[0]))
            return numbers.pop(0) if numbers and not re.search(r"\d", beside) else found[0]

        return PLACEHOLDER.sub(stand_in, text) if waiting else text

    def _as_name(self, number: re.Match[str]) -> str:
        return "X".ljust(len(number[0]), "q") if number[0] in self.placeholders else number[0]


def read_line(given: str, markup: str, stand_ins: Iterable[str]) -> Line:
    """`markup` is auto, xml or off. `stand_ins` are numbers that the line does not hold."""
    is_xml, may_have = markup == "xml", markup != "off" and bool(_SIGN.search(given))
    if too_many_bytes(given) or (not (is_xml or may_have) and given == compose(given)):
        return Line(given, given)
    check_unicode(given)
    if may_have and (count := given.count("<")) > MAX_MARKUP:
        raise InputError(f"it has {count:,} tags or other `<`; the limit is {MAX_MARKUP:,}")
    if may_have and (choice := _CHOICE.search(given)):
        raise InputError(f"it has an ICU {choice[1]}; give each of its cases a line")
    tags = find_tags(given, is_xml) if is_xml or (may_have and "<" in given) else []
    line, numbers = Line(given, "", is_xml or bool(tags)), iter(stand_ins)
    characters: list[str] = []
    is_apart = follows_stand_in = False

    def add(text: str, origins: list[Span], is_stand_in: bool = False) -> None:
        """With a space where a tag such as `<br>` parts two words, or a stand-in touches one."""
        nonlocal is_apart, follows_stand_in
        if not text:
            return
        pair = "".join(characters[-1:]) + text[0]
        touches = (is_stand_in or follows_stand_in) and _SPACED.fullmatch(pair)
        if touches or (is_apart and re.fullmatch(r"\S\S", pair)):
            text, origins = f" {text}", [(origins[0][0], origins[0][0]), *origins]
        characters.extend(text)
        line.origins += origins
        is_apart, follows_stand_in = False, is_stand_in

    for start, tag in zip([0, *(tag.end for tag in tags)], [*tags, None]):
        text, origins = _decode(given, start, tag.start if tag else len(given), line.is_escaped)
        done = 0
        for found in PLACEHOLDER.finditer(text) if markup != "off" else ():
            if len(line.placeholders) == MAX_MARKUP:
                raise InputError(f"it has more placeholders than the limit of {MAX_MARKUP:,}")
            add(text[done : found.start()], origins[done : found.start()])
            done, number = found.end(), next(numbers)
            span = origins[found.start()][0], origins[done - 1][1]
            line.placeholders[number] = given[slice(*span)]
            add(number, [span] * len(number), is_stand_in=True)
        add(text[done:], origins[done:])
        if tag:
            line.tags.append((len(characters), tag))
            is_apart |= tag.name in BLOCKS or tag.name == "br"
    line.text = "".join(characters)
    return line


def without_tags(given: str) -> str:
    """The text of a translation that the user gave, which may be escaped and have tags already."""
    if given.count("<") > MAX_MARKUP:
        raise InputError(f"its translation has more tags than the limit of {MAX_MARKUP:,}")
    edges = [0, *(x for tag in find_tags(given, False) for x in (tag.start, tag.end)), len(given)]
    return "".join(_decode(given, *span, True)[0] for span in zip(edges[::2], edges[1::2]))


def _decode(given: str, start: int, end: int, is_escaped: bool) -> tuple[str, list[Span]]:
    """A part of the line, composed and without entities, and the origin of each character."""
    text = given[start:end]
    if text == compose(text) and not (is_escaped and "&" in text):
        return text, [*pairwise(range(start, end + 1))]
    parts, origins = [], []
    for found in _CHARACTER.finditer(given, start, end):
        part = compose(found[0])
        if is_escaped and part.startswith("&"):
            part = re.sub(r"\s", " ", html.unescape(part))
        parts.append(part)
        origins += [found.span()] * len(part)
    return "".join(parts), origins
