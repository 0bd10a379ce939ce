"""Gives a tree's words the spelling and spacing of the raw line.

A *spaced* tree has a space before each word that follows one in the text, and before the first.
Its words, joined with nothing between them, are the line: ` It`, ` does`, `n't`, `.`.
"""

import functools
import re
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import split_words
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Node, Tree
from fairseq_syntax.text.languages import UNSPACED, WIDE, compiled, language_code, moses_language
from fairseq_syntax.text.spellings import find_letters, find_spelling, letters, plainest

# Chinese and Japanese have no space beside their characters, and Thai has none between its own.
_NO_SPACE = rf"(?<=[{WIDE}]\p{{P}}?) | (?=\p{{P}}?[{WIDE}])|(?<=[{UNSPACED}]) (?=[{UNSPACED}])"
# How far a tokeniser's rewriting may reach, in the tree's words and in the line's characters.
_REACH_WORDS, _REACH_CHARACTERS = 3, 60


def space_like(tree: Tree, line: str) -> tuple[Tree, bool]:
    """The spaced tree that spells `line`, and whether a word had to be respelt for that.

    Tokenisers rewrite a little: `colour` as `color`, `im` as `in dem`, a full stop added after an
    abbreviation. There the line wins. Any greater difference is an InputError.
    """
    line = " " + " ".join(split_words(line))
    if spaced := _space_verbatim(tree, line):
        return spaced, False
    return _align(tree, line)


def _space_verbatim(tree: Tree, line: str) -> Tree | None:
    """What `_align` gives, sooner, in the usual case that the line has the tree's very words."""
    nodes, position = [], 0
    for node in tree.nodes:
        if (word := node.word) is not None:
            if word[:1].isspace():
                return None
            if line.startswith(" ", position):
                word = " " + word
                node = Node(node.depth, node.label, word)
            if not line.startswith(word, position):
                return None
            position += len(word)
        nodes.append(node)
    return Tree.pruned(nodes) if position == len(line) else None


def _align(tree: Tree, line: str) -> tuple[Tree, bool]:
    """Match word after word, in any of its spellings. `line` has one space before each word."""
    words = tree.words
    spans: list[list[str]] = []  # For each of the tree's words, the spaced words that replace it.
    position, respelt, lead = 0, False, ""
    while len(spans) < len(words) or line[position:].strip():
        index = len(spans)
        word = words[index] if index < len(words) else ""
        if word and (end := find_spelling(word, line, position)):
            text = line[position:end]
            spans.append([" " + text.lstrip() if text[0].isspace() else text])
        elif end := find_letters(word, line, position):
            glued, *others = re.split(r"^\s+| ", line[position:end])
            spans.append([*filter(None, [glued]), *(f" {part}" for part in others)])
            respelt = True
        else:
            skipped, end = _resynchronise(words, index, line, position)
            if spans or skipped:
                _share_out(line[position:end], skipped, spans)
            else:
                lead = line[:end]  # Invisible characters or symbols before the first word.
            respelt = True
        position = end
    replacements = iter(spans)
    if lead:
        _lead_in(lead, spans)
    nodes: list[Node] = []
    for node in tree.nodes:
        if node.word is None:
            nodes.append(node)
        else:
            nodes.extend(Node(node.depth, node.label, word) for word in next(replacements))
    return Tree.pruned(nodes), respelt


def guess_line(tree: Tree, language: str) -> str:
    """The natural text of a tree that came without its raw line, by Moses's detokeniser."""
    line = detokenise([*map(plainest, tree.words)], language).replace(" n't", "n't")
    return line if language_code(language) == "ko" else compiled(_NO_SPACE).sub("", line)


def spell_like(graph: Graph, line: str) -> Graph:
    """The parse with the line's spelling of each token, if the line has something for each."""
    if "".join("".join(token.text for token in graph.tokens).split()) == "".join(line.split()):
        return graph
    flat = Tree(tuple(Node(1, str(n), token.text) for n, token in enumerate(graph.tokens)))
    found = groupby(space_like(flat, line)[0].nodes, lambda node: node.label)
    texts = ["".join(str(node.word) for node in nodes).strip(" ") for _, nodes in found]
    if len(texts) < len(graph.tokens):
        return graph
    words, starts = [*graph.words], accumulate((t.size for t in graph.tokens), initial=0)
    for token, start, text in zip(graph.tokens, starts, texts):
        words[start] = text if token.size == 1 else words[start]
    tokens = tuple(token._replace(text=text) for token, text in zip(graph.tokens, texts))
    return replace(graph, words=tuple(words), tokens=tokens)


def detokenise(tokens: list[str], language: str) -> str:
    """Moses's spacing for tokens that have no escapes."""
    return _detokeniser(language).detokenize(tokens, unescape=False)


@functools.cache
def _detokeniser(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(moses_language(language))


def _resynchronise(words: list[str], index: int, line: str, start: int) -> tuple[int, int]:
    """The fewest words to skip, and the place in the line, after which the two agree again."""
    for skipped in range(min(_REACH_WORDS, len(words) - index) + 1):
        after = index + skipped
        for end in range(start, min(start + _REACH_CHARACTERS, len(line)) + 1):
            if after == len(words):
                agree = end == len(line)
            else:
                inside_word = end > start and line[end - 1 : end + 1].isalnum()
                finders = (find(words[after], line, end) for find in (find_spelling, find_letters))
                agree = not inside_word and any(finders)
            is_everything = skipped == len(words)
            if agree and _is_rewriting(words[index:after], line[start:end], is_everything):
                return skipped, end
    raise InputError(
        f"the tree has {' '.join(words[index : index + 5])!r} "
        f"where the line has {' '.join(line[start:].split()[:5])!r}"
    )


def _is_rewriting(words: list[str], text: str, is_everything: bool) -> bool:
    """Whether a tokeniser could have made these words of this text."""
    ours, theirs = _letters(words), _letters(text.split())
    if "".join(ours) == "".join(theirs) and (ours == theirs or len(words) == 1):
        return bool(text.strip()) or not is_everything
    if is_everything:
        return False
    if len(ours) > len(theirs) == 1:  # A contraction.
        return theirs[0] not in ours and len(theirs[0]) < len("".join(ours)) < 9
    similar = (SequenceMatcher(None, a, b).ratio() >= 0.5 for a, b in zip(ours, theirs))
    return len(ours) == len(theirs) and all(similar)


def _letters(words: list[str]) -> list[str]:
    """The words in lower case, without punctuation."""
    return [*filter(None, (letters(plainest(word)) for word in words))]


def _share_out(text: str, count: int, spans: list[list[str]]) -> None:
    """Give one word of `text` to each of the next `count` tree words, and the rest to the last."""
    glued, *others = text.split(" ")
    words = [" " + word for word in others if word]
    if glued[:1].isalnum() and spans and spans[-1] and spans[-1][-1][-1].isalnum():
        spans[-1][-1] += glued  # The end of a word whose beginning matched: zu|m.
    elif glued:
        words.insert(0, glued)
    spans.extend(words[i : i + 1] for i in range(count))
    spans[-1].extend(words[count:])


def _lead_in(lead: str, spans: list[list[str]]) -> None:
    """Put the text before the tree's first word into that word's place."""
    if not spans:
        raise InputError(f"the tree has no words where the line has {lead.strip()!r}")
    spans[0][:1] = [" " + word for word in split_words(lead + "".join(spans[0][:1]))]
