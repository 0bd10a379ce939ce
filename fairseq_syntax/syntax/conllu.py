"""Reads and writes CoNLL-U, as parsers and the Universal Dependencies treebanks write it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import MAX_LINE_BYTES, SPACES, check_length, read_lines
from fairseq_syntax.syntax.graph import Graph, HeadError, Token, check_heads, join_tokens

MAX_BLOCK_CHARACTERS = 5 * MAX_LINE_BYTES

_COLUMNS = 10
_NO_SPACE = "SpaceAfter=No"
# In MISC, escaped as in a URL: a FORM with spaces where CoNLL-U allows none, and the word of a
# token that has only one but does not spell it.
_EXACT = re.compile(r"(?:^|\|)Exact(Form|Word)=([^|\s]*)")
_COMMENT = re.compile(r"#[ \t]*(text|sent_id|parser|fallback)[ \t]*(?:=(.*))?")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_SPACES = re.compile(r"\s{2,}")  # No column may have these, or begin or end with one.
_ON_ONE_LINE = str.maketrans("\t\r\n", "   ")


class GraphText(NamedTuple):
    """One sentence's block of lines, and the line on which it begins."""

    line: int
    text: str


def is_conllu(path: Path) -> bool:
    """Whether it is so named."""
    return ".conllu" in path.suffixes[-2:]


def read_graphs(path: str | Path) -> Iterator[Graph]:
    """The graphs of a file."""
    path = Path(path)
    return (parse_graph_at(path, record) for record in split_graphs(path))


def split_graphs(path: Path, source: Iterable[str] | None = None) -> Iterator[GraphText]:
    """Cut a file at its blank lines. `source` is its lines, if they have been read.

    A block of comments alone is an empty sentence if it has `# text` or `# sent_id`. Otherwise it
    is about the file, and is passed over.
    """
    lines: list[str] = []
    start = size = 0
    source = read_lines(path) if source is None else source
    for number, line in enumerate(chain(source, [""]), 1):
        if line.strip(SPACES):
            if not lines:
                start, size = number, 0
            lines.append(line)
            size += len(line) + 1
            if size > MAX_BLOCK_CHARACTERS:
                problem = f"no blank line ends this sentence in {MAX_BLOCK_CHARACTERS:,} characters"
                raise InputError.at(path, start, problem)
        else:
            if any(map(_shows_sentence, lines)):
                yield GraphText(start, "\n".join(lines))
            lines.clear()


def parse_graph_at(path: Path, record: GraphText, any_length: bool = False) -> Graph:
    """Read one block. Empty nodes and enhanced dependencies are left out.

    With `any_length`, a sentence of too many words is for the caller to deal with.
    """
    sentence = _Sentence()
    number = record.line
    try:
        for number, line in enumerate(record.text.split("\n"), record.line):
            sentence.add(line, number)
        if sentence.token_end > len(sentence.words):
            raise InputError(f"word {sentence.token_end} of a multi-word token is missing")
        number = record.line
        if not any_length:
            check_length(len(sentence.words))
        check_heads(sentence.heads)
    except HeadError as error:
        raise InputError.at(path, sentence.word_lines[error.index], error) from None
    except InputError as error:
        raise InputError.at(path, number, error) from None
    return sentence.graph()


def format_graph(graph: Graph, sent_id: int | str | None = None) -> str:
    """The graph's block, with the blank line that ends it. Tabs and line ends become spaces."""
    fallback = "yes" if graph.is_fallback else None
    comments = {"parser": graph.parser, "fallback": fallback, "sent_id": sent_id}
    lines = [f"# {key} = {value}" for key, value in comments.items() if value is not None]
    lines.append(f"# text = {graph.text}")
    lines = [line.translate(_ON_ONE_LINE).rstrip(" ") for line in lines]
    start = 0
    for text, size, space_after in graph.tokens:
        misc = [] if space_after else [_NO_SPACE]
        if size > 1:
            lines.append(_row(f"{start + 1}-{start + size}", text, "_", "_", "_", misc))
            misc = []
        elif graph.words[start] != text:
            misc.append(f"ExactWord={quote(graph.words[start])}")
        for i in range(start, start + size):
            form, head = graph.words[i] if size > 1 else text, str(graph.heads[i])
            lines.append(_row(str(i + 1), form, graph.tags[i], head, graph.relations[i], misc))
        start += size
    return "\n".join(lines) + "\n\n"


def join_graphs(graphs: Sequence[Graph], gaps: Sequence[str], text: str) -> Graph:
    """One parse, with a root for each sentence."""
    starts = accumulate((len(graph.words) for graph in graphs), initial=0)
    tokens: list[Token] = []
    for graph, gap in zip(graphs, [*gaps[:-1], " "]):
        tokens += [
            *graph.tokens[:-1],
            *(t._replace(space_after=bool(gap)) for t in graph.tokens[-1:]),
        ]
    return Graph(
        words=tuple(chain(*(graph.words for graph in graphs))),
        heads=tuple(head and start + head for g, start in zip(graphs, starts) for head in g.heads),
        relations=tuple(chain(*(graph.relations for graph in graphs))),
        tags=tuple(chain(*(graph.tags for graph in graphs))),
        tokens=tuple(tokens),
        text=text,
    )


def _row(number: str, form: str, tag: str, head: str, relation: str, misc: list[str]) -> str:
    if (form := form.translate(_ON_ONE_LINE)) and form != _column(form):
        misc = [*misc, f"ExactForm={quote(form)}"]
    columns = (number, form, "_", tag, "_", "_", head, relation, "_", "|".join(misc))
    return "\t".join(map(_column, columns))


def _column(text: str) -> str:
    return _SPACES.sub(" ", text.translate(_ON_ONE_LINE).strip()) or "_"


def _shows_sentence(line: str) -> bool:
    comment = _COMMENT.fullmatch(line)
    return comment[1] in ("text", "sent_id") if comment else not line.startswith("#")


class _Sentence:
    """Gathers a block's lines."""

    def __init__(self) -> None:
        self.comments: dict[str, str] = {}
        self.words: list[str] = []
        self.heads: list[int] = []
        self.relations: list[str] = []
        self.tags: list[str] = []
        self.tokens: list[Token] = []
        self.word_lines: list[int] = []
        self.token_end = 0  # The last word that the tokens so far hold.

    def add(self, line: str, number: int) -> None:
        if line[0] == "#":
            self._add_comment(line)
            return
        columns = line.split("\t")
        if len(columns) < _COLUMNS or "".join(columns[_COLUMNS:]).strip():
            raise InputError(
                f"expected CoNLL-U's {_COLUMNS} columns with tabs between, found {len(columns)}"
            )
        name, form, _, tag, _, _, head, relation, _, misc = columns[:_COLUMNS]
        if not form:
            raise InputError("the FORM column is empty")
        space_after = misc == "_" or _NO_SPACE not in misc.rstrip().split("|")
        exact = {k: unquote(v) for k, v in _EXACT.findall(misc)} if "Exact" in misc else {}
        form, expected = exact.get("Form") or form, len(self.words) + 1
        if name == str(expected):
            if not (head.isdecimal() and len(head) < 10):
                raise InputError(f"expected a word's number or 0 as head, found {head[:40]!r}")
            self.words.append(exact.get("Word") or form)
            self.heads.append(int(head))
            self.relations.append(relation.strip())
            self.tags.append(tag.strip())
            self.word_lines.append(number)
            if self.token_end < expected:
                self.tokens.append(Token(form, 1, space_after))
                self.token_end = expected
        elif span := _RANGE.fullmatch(name):
            first, last = int(span[1]), int(span[2])
            if not self.token_end < first == expected <= last:
                raise InputError(f"the range {name} is out of order: the next word is {expected}")
            self.tokens.append(Token(form, last - first + 1, space_after))
            self.token_end = last
        elif not _EMPTY_NODE.fullmatch(name):
            hint = ". Is a blank line missing?" if name == "1" else ""
            raise InputError(f"expected the id {expected}, found {name[:40]!r}{hint}")

    def _add_comment(self, line: str) -> None:
        if comment := _COMMENT.fullmatch(line):
            if self.tokens:
                raise InputError(f"'# {comment[1]}' follows a word. Is a blank line missing?")
            self.comments[comment[1]] = (comment[2] or "").strip(SPACES)

    def graph(self) -> Graph:
        return Graph(
            words=tuple(self.words),
            heads=tuple(self.heads),
            relations=tuple(self.relations),
            tags=tuple(self.tags),
            tokens=tuple(self.tokens),
            text=self.comments.get("text") or join_tokens(self.tokens),
            parser=self.comments.get("parser") or None,
            is_fallback=self.comments.get("fallback") == "yes",
        )
