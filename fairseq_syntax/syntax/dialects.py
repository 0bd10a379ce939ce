"""What treebanks and parsers write besides phrases, tags and words. See docs/formats.md."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, Node

OUTER_LABELS = {"VROOT", "S1"}  # Besides ROOT and TOP: TIGER's, and the BLLIP parser's.
FAILED_PARSES = {"SENTENCE_SKIPPED_OR_UNPARSABLE", "NO_PARSE"}
# A line between trees: a comment, the Penn Treebank's notice, or the Chinese Treebank's SGML.
COMMENT = re.compile(r"\s*(?:#|;;|%%|//|\*x\*|<[^<>]*>(?:[^()]*>)?\s*$)")
COMMENT_BLOCKS = {"/*": "*/", "/~*": "*~/"}  # CorpusSearch's.

# Round brackets that were left as they are: in the German tag `$(`, and as the words of these tags.
_BRACKET_TAGS = r"-?[LR]RB-?|\$-LRB-|\$[LR]RB|PUNCT|PUNC|PONCT|PU|PUL|PUR|CH|Fp[at]|fp[at]"
_BRACKET_IN_TAG = re.compile(r"(?<=\(\$)\((?=[\s#-])")
_BRACKET_AS_WORD = re.compile(rf"(\((?:{_BRACKET_TAGS})(?:##\S*##)?\s+)([()])(?=\s*\))")

_FEATURES = re.compile("##.*##")  # SPMRL's.
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=;].*")
_INDEXED = re.compile(r"([0-9]{1,9})=(.+)")  # discbracket's words.
_LEAF = re.compile(r"\(([^()\s]+)\s+([^()\s]+)\s*\)")

# The Penn historical corpora, and those in their style for Icelandic and Japanese.
_MARKUP_TAGS = ("ID", "CODE")
_ENDS_IN_MARKUP = re.compile(r"\((?=\s*\().*\((?:ID|CODE)\s+[^()\s]+\s*\)\s*\)")
_TRACE = re.compile(r"0|\*|\*[^*]+\*(?:-[0-9]+)?|\*-[0-9]+")
_TAGS_OF_SYMBOLS = ("NUM", "CD", "SYM", "PU")
_JOINING_MARK = re.compile(r"^[$@](?=[^\W\d])|(?<=[^\W\d])[$@]$")


class Dialect(Enum):
    """What a file's leaves hold besides words."""

    PLAIN = auto()
    INDEXED = auto()  # discbracket's `0=Sie`.
    HISTORICAL = auto()  # Leaves for ids, codes and traces.
    WITH_LEMMAS = auto()  # Those too, and each word as `word-lemma`.


def recognise(trees: Sequence[str]) -> Dialect:
    """The dialect that these trees of one file show together. No single word can decide it."""
    leaves = [[Node(1, *leaf) for leaf in _LEAF.findall(tree)] for tree in trees]
    if sum(bool(_ENDS_IN_MARKUP.fullmatch(tree)) for tree in trees) > len(trees) / 2:
        words = [str(node.word) for own in leaves for node in own if not _is_markup(node)]
        has_lemmas = len(words) > 1 and sum("-" in w[1:-1] for w in words) > 0.9 * len(words)
        return Dialect.WITH_LEMMAS if has_lemmas else Dialect.HISTORICAL
    is_indexed = all(sorted(_indices(own)) == [*range(len(own))] for own in leaves)
    return Dialect.INDEXED if is_indexed and any(own[1:] for own in leaves) else Dialect.PLAIN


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


def without_markup(nodes: Sequence[Node], dialect: Dialect) -> list[Node]:
    """The nodes, less what their dialect adds to the words. That may leave phrases empty."""
    if dialect is Dialect.INDEXED:
        return _without_indices(nodes)
    nodes = [node for node in nodes if not _is_markup(node)]
    if dialect is Dialect.WITH_LEMMAS:
        nodes = [n._replace(word=_without_lemma(n.word)) if n.word else n for n in nodes]
    return [n._replace(word=_JOINING_MARK.sub("", n.word)) if n.word else n for n in nodes]


def _indices(nodes: Sequence[Node]) -> list[int]:
    """The index of each word, or -1 if it has none."""
    found = (_INDEXED.fullmatch(node.word) for node in nodes if node.word is not None)
    return [int(match[1]) if match else -1 for match in found]


def _without_indices(nodes: Sequence[Node]) -> list[Node]:
    if -1 in (places := _indices(nodes)):
        raise InputError("a word has no index, and those of the first trees do, as in 0=word")
    if places != sorted(places):
        raise InputError(
            "the words' indices show a discontinuous tree, which plain brackets cannot hold; "
            "make it continuous first, as with discodop treetransforms --splitdisc"
        )
    return [n._replace(word=n.word.partition("=")[2]) if n.word else n for n in nodes]


def _is_markup(node: Node) -> bool:
    if node.word is None:
        return False
    is_trace = _TRACE.fullmatch(node.word) and not node.label.startswith(_TAGS_OF_SYMBOLS)
    return bool(node.label in _MARKUP_TAGS or is_trace)


def _without_lemma(word: str) -> str:
    """In `word-lemma`, the hyphen between the two is the middle one."""
    hyphens = [place for place, c in enumerate(word[1:-1], 1) if c == "-"]
    return word[: hyphens[len(hyphens) // 2]] if hyphens else word
