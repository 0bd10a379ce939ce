"""Joins the translations of a text's sentences into one."""

from collections.abc import Sequence
from itertools import chain, pairwise
from statistics import fmean

import numpy as np

from fairseq_syntax.hub.links.projection import Links
from fairseq_syntax.hub.offsets import Span
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.syntax.conllu import join_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.languages import gaps_between
from fairseq_syntax.text.subwords import share_out


def join(line: str, sentences: Sequence[str], parts: Sequence[Translation]) -> Translation:
    """The translation of a line, from those of its `sentences`. The score is their mean.

    Their links count the source's characters from the start of the line.
    """
    if len(parts) == 1 or all(part.problem for part in parts):
        return parts[0]
    first, texts, spans = parts[0], [part.text for part in parts], find(sentences, line)
    breaks = ["\n" * line.count("\n", end, start) for (_, end), (start, _) in pairwise(spans)]
    gaps = [own or gap for own, gap in zip([*breaks, ""], gaps_between(texts))]
    text = "".join(chain(*zip(texts, gaps)))
    alignment = None
    if first.alignment is not None:
        places = zip(parts, _places(line, sentences), _places(text, texts))
        pairs = ((old[i], new[j]) for part, old, new in places for i, j in part.alignment or ())
        alignment = tuple(dict.fromkeys(pairs))
    links = [
        own._replace(target=own.target + start)
        for part, (start, _) in zip(parts, find(texts, text))
        if (own := part.links)
    ]
    whole = Translation(
        text,
        fmean(part.score for part in parts if not part.problem),
        first.tree and Tree(tuple(chain(*(part.tree.nodes for part in parts if part.tree)))),
        alignment=alignment,
        graph=first.graph and join_graphs([p.graph or Graph() for p in parts], gaps, text),
        sentences=tuple(parts),
        links=Links(*map(np.concatenate, zip(*links))) if links else None,
    )
    for number, part in enumerate(parts, 1):
        whole = whole.marked(part.problem and f"sentence {number} is left out: {part.problem}")
        whole = whole.marked(part.warning and f"sentence {number}: {part.warning}", part.failed)
    return whole


def find(parts: Sequence[str], whole: str) -> list[Span]:
    """The spans of parts that come in this order."""
    spans, end = [], 0
    for part in parts:
        start = whole.index(part, end)
        spans.append((start, end := start + len(part)))
    return spans


def _places(whole: str, parts: Sequence[str]) -> list[list[int]]:
    """For each word of each part, the word of the `whole` that it is in."""
    words = iter(share_out([word for part in parts for word in part.split()], whole.split()))
    return [[next(words) for _ in part.split()] for part in parts]
