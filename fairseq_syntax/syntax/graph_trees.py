"""Between dependency parses and headed trees, whose leaves spell the text.

A word is one leaf, tagged with its part of speech, except in three cases:

- Words that spell their token, as `do` and `n't` do, are marked so: `(AUX do)` `(+PART n't)`.
- Other words share their token's leaf, `(ADP=in+DET=dem im)`, and its label, `case+det`.
- A word that holds a space has a leaf for each part: `(PROPN New)` `(+ York)`.

In a joined label, `*` marks the word that the leaf's dependents hang from, if the others hang from
it too, as in `*root+obj`. Without that mark, all the words share the leaf's head.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from urllib.parse import unquote

from fairseq_syntax.io.lines import SPACES, split_words
from fairseq_syntax.syntax.graph import (
    ROOT_RELATION,
    UNKNOWN_RELATION,
    UNKNOWN_UPOS,
    Graph,
    Token,
)
from fairseq_syntax.syntax.headed import Arc, children_of, nest, unnest
from fairseq_syntax.syntax.tree import UNKNOWN_PHRASE, UNKNOWN_TAG, Tree

_AND, _IS, _MAIN = "+", "=", "*"
_QUOTED = str.maketrans({mark: f"%{ord(mark):02X}" for mark in f"%+=*^(){SPACES}"})


def to_tree(graph: Graph) -> Tree:
    """The headed tree of a parse. A fallback stays one."""
    if graph.is_fallback:
        return Tree.flat(split_words(graph.text))
    leaves = [*_leaves(graph)]
    leaf_of = {0: 0} | {w: n for n, (words, _, _) in enumerate(leaves, 1) for w in words}
    depths = _depths(graph.heads) if any(len(words) > 1 for words, _, _ in leaves) else {}
    arcs, previous = [], 0
    for number, (words, tag, text) in enumerate(leaves, 1):
        if not words:
            arcs.append(Arc(previous, UNKNOWN_RELATION, tag, text))
            continue
        # The highest word's head cannot be below the token, so the leaves have no cycle.
        main, previous = min(words, key=lambda word: depths.get(word, 0)), number
        marks = {main: _MAIN} if any(graph.heads[word - 1] == main for word in words) else {}
        label = _AND.join(marks.get(w, "") + _quote(graph.relations[w - 1]) for w in words)
        arcs.append(Arc(leaf_of[graph.heads[main - 1]], label, tag, text))
    return nest(arcs)


def to_graph(tree: Tree, text: str) -> Graph:
    """The inverse of `to_tree`, which makes a valid parse of any tree. Its leaves spell `text`."""
    arcs = unnest(tree)
    rows: list[tuple[str, str, str]] = []  # Each word's form, tag and relation.
    heads: list[tuple[bool, int]] = []  # Whether its head is given as a word, or else as a leaf.
    tokens: list[Token] = []
    word_of = [0]
    for number, (arc, space_after) in enumerate(zip(arcs, _spaces(arcs, text)), 1):
        is_glued = bool(tokens) and not tokens[-1].space_after
        if arc.tag == _AND and _continues(arcs, number, word_of):
            text_so_far = tokens[-1].text + " " * tokens[-1].space_after + arc.word
            rows[-1] = (text_so_far, *rows[-1][1:]) if tokens[-1].size == 1 else rows[-1]
            tokens[-1] = Token(text_so_far, tokens[-1].size, space_after)
            word_of.append(word_of[-1])
            continue
        parts = [part.partition(_IS) for part in arc.tag.removeprefix(_AND).split(_AND)]
        labels = (arc.label.split(_AND) + [UNKNOWN_RELATION] * len(parts))[: len(parts)]
        marked = [place for place, label in enumerate(labels) if label.startswith(_MAIN)]
        word_of.append(main := len(rows) + 1 + min(marked, default=0))
        for (tag, _, form), label in zip(parts, labels):
            rows.append((unquote(form) or arc.word, unquote(tag), unquote(label.lstrip(_MAIN))))
            is_inner = len(rows) != main and bool(marked or not arc.head)
            heads.append((is_inner, main if is_inner else arc.head))
        token = Token(arc.word, len(parts), space_after)
        if arc.tag.startswith(_AND) and is_glued:
            before = tokens.pop()
            token = Token(before.text + arc.word, before.size + len(parts), space_after)
        tokens.append(token)
    return _graph(
        rows, [head if is_word else word_of[head] for is_word, head in heads], tokens, text
    )


def join_spaced(graph: Graph) -> Graph:
    """With no-break spaces within its words, since a parser is given words between spaces."""
    return replace(graph, words=tuple(word.replace(" ", "\u00a0") for word in graph.words))


def of_words(graph: Graph) -> Graph:
    """The same parse with a token for each word, as a parser is given them."""
    words = join_spaced(graph).words
    tokens = tuple(Token(word, 1, True) for word in words)
    return replace(graph, words=words, tokens=tokens, text=" ".join(words))


def _leaves(graph: Graph) -> Iterator[tuple[range, str, str]]:
    """Each leaf's words, counted from 1, with its tag and its text."""
    for token, start in zip(graph.tokens, accumulate((t.size for t in graph.tokens), initial=1)):
        words = range(start, start + token.size)
        forms = [graph.words[word - 1] for word in words]
        tags = [_quote(graph.tags[word - 1]) for word in words]
        if "".join(forms) == token.text:
            parts = [
                (range(word, word + 1), _AND + tag if word > start else tag, form)
                for word, tag, form in zip(words, tags, forms)
            ]
        else:
            joined = _AND.join(tag + _IS + _quote(form) for tag, form in zip(tags, forms))
            parts = [(words, joined, token.text)]
        for words, tag, text in parts:
            first, *others = split_words(text) or ["_"]
            yield words, tag, first
            yield from ((range(0), _AND, other) for other in others)


def _continues(arcs: Sequence[Arc], number: int, word_of: list[int]) -> bool:
    """Whether this leaf hangs from the word just before it, and so can be made part of that."""
    head = arcs[number - 1].head
    return 0 < head < number and word_of[head] == word_of[-1]


def _spaces(arcs: Sequence[Arc], text: str) -> Iterator[bool]:
    """Whether a space follows each leaf."""
    end = 0
    for arc in arcs:
        end = text.find(arc.word, end) + len(arc.word)
        yield not text[end : end + 1].strip()


def _graph(
    rows: list[tuple[str, str, str]], heads: list[int], tokens: list[Token], text: str
) -> Graph:
    """As CoNLL-U demands, the relation is `root` just where the head is 0."""
    unknown = (ROOT_RELATION, UNKNOWN_PHRASE, "")
    relations = (UNKNOWN_RELATION if label in unknown else label for _, _, label in rows)
    return Graph(
        words=tuple(form for form, _, _ in rows),
        heads=tuple(heads),
        relations=tuple(label if head else ROOT_RELATION for head, label in zip(heads, relations)),
        tags=tuple(UNKNOWN_UPOS if tag in (UNKNOWN_TAG, "") else tag for _, tag, _ in rows),
        tokens=tuple(tokens),
        text=text,
    )


def _depths(heads: Sequence[int]) -> dict[int, int]:
    children, depths, waiting = children_of([0, *heads]), {0: 0}, [0]
    for word in waiting:
        depths |= dict.fromkeys(children[word], depths[word] + 1)
        waiting += children[word]
    return depths


def _quote(name: str) -> str:
    return name.translate(_QUOTED) or "_"
