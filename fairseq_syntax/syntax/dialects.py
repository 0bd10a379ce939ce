"""What treebanks and parsers write besides phrases, tags and words. See docs/data.md."""

import re
from collections.abc import Sequence
from functools import lru_cache

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG, Node

OUTER_LABELS = {"VROOT", "S1"}  # Besides ROOT and TOP: TIGER's, and the BLLIP parser's.
FAILED_PARSES = {"SENTENCE_SKIPPED_OR_UNPARSABLE", "NO_PARSE"}
# A line between trees: a comment, the Penn Treebank's notice, or the Chinese Treebank's SGML.
COMMENT = re.compile(r"\s*(?:#|;;|%%|//|\*x\*|</?[A-Z][^()]*>\s*$)")
COMMENT_BLOCKS = {"/*": "*/", "/~*": "*~/"}  # CorpusSearch's.
# If a tree's text has none of these, `without_markup` would not change it.
SIGN = re.compile(r"[*=#]|\(\s*(?:ID|CODE)\s")

# Round brackets that were left as they are: in the German tag `$(`, and as the words of these tags.
_BRACKET_TAGS = r"-?[LR]RB-?|\$-LRB-|\$[LR]RB|PUNCT|PUNC|PONCT|PU|PUL|PUR|CH|Fp[at]|fp[at]"
_BRACKET_IN_TAG = re.compile(r"(?<=\(\$)\((?=[\s#-])")
_BRACKET_AS_WORD = re.compile(rf"(\((?:{_BRACKET_TAGS})(?:##\S*##)?\s+)([()])(?=\s*\))")

_FEATURES = re.compile("##.*##")  # SPMRL's.
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=;].*")
_INDEXED = re.compile(r"([0-9]{1,9})=(.+)")  # discbracket's words.

# The Penn historical corpora, and those in their style for Icelandic and Japanese.
_MARKUP_TAGS = ("ID", "CODE")
_CODE = re.compile(r"<.*>|\{.*\}")
_TRACE = re.compile(r"\*(?:T|ICH|RNR|OP|PRO|pro|con|exp|EXP|arb)\*(?:-[0-9]+)?|\*-[0-9]+")
_ANY_TRACE = re.compile(r"0|\*|\*[^*]+\*(?:-[0-9]+)?|\*-[0-9]+")
_TAGS_OF_SYMBOLS = ("NUM", "CD", "SYM", "PU")
_JOINING_MARK = re.compile(r"^[$@](?=[^\W\d])|(?<=[^\W\d])[$@]$")


def escape_brackets(line: str) -> str:
    """The line with -LRB- and -RRB- for the round brackets that are known not to be the tree's."""
    if "$(" in line:
        line = _BRACKET_IN_TAG.sub("-LRB-", line)
    return _BRACKET_AS_WORD.sub(lambda m: m[1] + ("-LRB-" if m[2] == "(" else "-RRB-"), line)


@lru_cache(1_000)
def category(label: str) -> str:
    """NP for NP-SBJ-1 and NP=2. A label that begins with a hyphen is left whole."""
    label = _FEATURES.sub("", label)
    if label.startswith(("-", "$-")):
        return label
    return _FUNCTION_TAGS.sub("", label) or UNKNOWN_PHRASE


def without_markup(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, less the leaves that are no words. That may leave phrases empty."""
    nodes = [n._replace(label=category(n.label)) if _FEATURES.search(n.label) else n for n in nodes]
    nodes = _without_indices(nodes)
    if not any(map(_shows_historical, nodes)):
        return [*nodes]
    nodes = _without_lemmas([node for node in nodes if not _is_markup(node)])
    return [n._replace(word=_JOINING_MARK.sub("", n.word)) if n.word else n for n in nodes]


def _without_indices(nodes: Sequence[Node]) -> Sequence[Node]:
    found = [_INDEXED.fullmatch(node.word) for node in nodes if node.word is not None]
    places = [int(match[1]) for match in found if match]
    if not (places and all(found)) or min(places) > 1 or len({*places}) < len(places):
        return nodes
    if places != sorted(places):
        raise InputError(
            "the words' indices show a discontinuous tree, which plain brackets cannot hold; "
            "make it continuous first, as with discodop treetransforms --splitdisc"
        )
    return [n._replace(word=n.word.partition("=")[2]) if n.word else n for n in nodes]


def _shows_historical(node: Node) -> bool:
    if node.word is None or node.label == UNKNOWN_TAG:
        return False
    is_code = node.label == "CODE" and _CODE.fullmatch(node.word)
    return bool((node.label, node.depth) == ("ID", 1) or is_code or _TRACE.fullmatch(node.word))


def _is_markup(node: Node) -> bool:
    if node.word is None:
        return False
    is_trace = _ANY_TRACE.fullmatch(node.word) and not node.label.startswith(_TAGS_OF_SYMBOLS)
    return bool(node.label in _MARKUP_TAGS or is_trace)


def _without_lemmas(nodes: Sequence[Node]) -> Sequence[Node]:
    """Where every word is written `word-lemma`, the hyphen between the two is its middle one."""
    words = [node.word for node in nodes if node.word is not None]
    if len(words) < 2 or not all("-" in word[1:-1] for word in words):
        return nodes

    def form(word: str) -> str:
        hyphens = [place for place, c in enumerate(word[1:-1], 1) if c == "-"]
        return word[: hyphens[len(hyphens) // 2]]

    return [node._replace(word=form(node.word)) if node.word else node for node in nodes]
