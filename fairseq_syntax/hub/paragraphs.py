"""Cuts a line into sentences, and joins their translations into one."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from statistics import fmean

import sentencex

from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.syntax.cut_text import count_characters
from fairseq_syntax.syntax.graph import Graph, Token
from fairseq_syntax.syntax.scripts import language_code, space_between
from fairseq_syntax.syntax.text import SPACES
from fairseq_syntax.syntax.tree import Tree

# These write an ordinal as in `im 19. Jahrhundert`, and sentencex would end a sentence there.
_WITH_ORDINAL_DOTS = re.compile("cs|da|de|et|eu|fi|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")
_ORDINAL = re.compile(r"(?<![\w.,:])[0-9]{1,2}\.\s*$")


def split(line: str, language: str) -> list[str]:
    """At least one sentence. Together they hold all the line's characters but for spaces."""
    code, groups = language_code(language), [[""]]
    for part in sentencex.segment(code, line):
        goes_on = _WITH_ORDINAL_DOTS.fullmatch(code) and _ORDINAL.search(groups[-1][-1][-20:])
        groups += [] if goes_on else [[]]
        groups[-1].append(part)
    sentences = ["".join(group).strip(SPACES) for group in groups]
    is_whole = "".join("".join(sentences).split()) == "".join(line.split())
    return [s for s in sentences if s.strip()] if is_whole and line.strip() else [line]


def join(line: str, sentences: Sequence[str], parts: Sequence[Translation]) -> Translation:
    """The translation of a line, from those of its `sentences`. The score is their mean."""
    if failed := next((part for part in parts if part.problem), None):
        return failed
    first, texts = parts[0], [part.text for part in parts]
    gaps = [space_between(a, next(filter(None, texts[n:]), "")) for n, a in enumerate(texts, 1)]
    text = "".join(chain(*zip(texts, gaps)))
    alignment = None
    if first.alignment is not None:
        places = zip(parts, _places(line, sentences), _places(text, texts))
        pairs = ((old[i], new[j]) for part, old, new in places for i, j in part.alignment or ())
        alignment = tuple(dict.fromkeys(pairs))
    return Translation(
        text,
        fmean(part.score for part in parts),
        first.tree and Tree(tuple(chain(*(part.tree.nodes for part in parts if part.tree)))),
        alignment=alignment,
        graph=first.graph and _join_graphs([p.graph or Graph() for p in parts], gaps, text),
        warning=next((part.warning for part in parts if part.warning), None),
    )


def _places(whole: str, parts: Sequence[str]) -> list[list[int]]:
    """For each word of each part, the word of the `whole` that it is in."""
    ends = [*accumulate(map(len, whole.split()))]
    starts = accumulate(map(count_characters, parts), initial=0)
    return [
        [bisect_right(ends, place) for place in accumulate(map(len, part.split()), initial=start)]
        for part, start in zip(parts, starts)
    ]


def _join_graphs(graphs: Sequence[Graph], gaps: Sequence[str], text: str) -> Graph:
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
