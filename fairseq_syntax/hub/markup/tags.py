"""Finds a line's tags, with Python's parsers of HTML and XML, and pairs them."""

import re
from collections import Counter
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from xml.parsers import expat

from lxml.html import defs

from fairseq_syntax.errors import InputError

BLOCKS = (defs.block_tags - {"del", "ins"}) | {"article", "footer", "header", "section", "title"}

_CODE = ("script", "style", "bpt", "ept", "it", "ph")  # In HTML and XLIFF, these hold no text.
_NAME = re.compile(r"</?([^\W\d][\w.-]*(?::[\w.-]+)?)(?=\s|/?>)")
_UNNAMED = re.compile(r"<!--.*-->|<!doctype.*>|<\?.*\?>", re.IGNORECASE | re.DOTALL)


@dataclass
class Tag:
    """`start` and `end` are offsets in the line, and `is_sure` says that it cannot be prose."""

    start: int
    end: int
    name: str
    is_sure: bool
    opens: bool = False  # These two are for tags that have a partner.
    closes: bool = False


def find_tags(line: str, is_xml: bool) -> list[Tag]:
    """In order. Pairs nest, so tags that cross, or lack their partner, stand alone."""
    found = []
    for start, end, is_sure in _xml_tokens(line) if is_xml else _HtmlTokens(line).tokens():
        if name := _NAME.match(line, start, end):
            found.append(Tag(start, end, name[1] if is_xml else name[1].lower(), is_sure))
        elif is_xml or _UNNAMED.fullmatch(line, start, end):
            found.append(Tag(start, end, "", True))
    closed = {tag.name for tag in found if line[tag.start + 1] == "/"}
    tags: list[Tag] = []
    stack: list[int] = []
    unclosed: Counter[str] = Counter()
    for tag in found:
        tags.append(tag)
        if line[tag.start + 1] != "/":
            if tag.name in closed and line[tag.end - 2] != "/":
                stack.append(len(tags) - 1)
                unclosed[tag.name] += 1
        elif unclosed[tag.name]:
            is_nested = tags[stack[-1]].name == tag.name
            while (opening := tags[place := stack.pop()]).name != tag.name:
                unclosed[opening.name] -= 1
            unclosed[tag.name] -= 1
            opening.is_sure, opening.opens, tag.closes = True, is_nested, is_nested
            if tag.name in _CODE:
                tags[place:] = [Tag(opening.start, tag.end, "", True)]
    return [tag for tag in tags if tag.is_sure]


def _xml_tokens(line: str) -> list[tuple[int, int, bool]]:
    """The line is the content of an element, so it can declare no entity and name no file."""
    tokens: list[str] = []
    parser = expat.ParserCreate()
    parser.DefaultHandler = tokens.append
    try:
        parser.Parse(f"<line>{line}</line>", True)
    except expat.ExpatError as error:
        where = f"{expat.ErrorString(error.code)} near character {min(error.offset - 5, len(line))}"
        raise InputError(f"it is not well-formed XML: {where}") from None
    if "<![CDATA[" in tokens:
        raise InputError("it has a CDATA section; write its text with entities")
    spans = pairwise(accumulate(map(len, tokens[1:-1]), initial=0))
    return [(start, end, True) for start, end in spans if line[start] == "<"]


class _HtmlTokens(HTMLParser):
    def __init__(self, line: str) -> None:
        super().__init__()
        self.starts: dict[int, bool] = {}
        # Offsets are columns of one line. The parser raises on an unknown `<![`.
        self.line = line[: line.rfind(">") + 1].replace("\n", " ").replace("<![", "<!_")

    def tokens(self) -> list[tuple[int, int, bool]]:
        """The span of all that begins with `<`, and whether it is surely a tag."""
        self.feed(self.line)
        spans = pairwise([*self.starts, self.getpos()[1]])
        return [(start, end, self.starts[start]) for start, end in spans if self.line[start] == "<"]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Without a partner, neither `List<String>` nor `a<b and c>d` has a tag."""
        written, has_values = self.get_starttag_text() or "", [x is not None for _, x in attrs]
        is_html = tag in defs.tags and not written[1 : 1 + len(tag)].istitle()
        is_sure = is_html
        if attrs:
            is_sure = all(has_values) or (is_html and (any(has_values) or tag in defs.empty_tags))
        self.starts[self.getpos()[1]] = is_sure

    def handle_data(self, data: str) -> None:
        self.starts[self.getpos()[1]] = False

    def handle_endtag(self, *_: object) -> None:
        self.starts[self.getpos()[1]] = True

    handle_startendtag = handle_comment = handle_decl = handle_pi = handle_endtag  # type: ignore[assignment]
