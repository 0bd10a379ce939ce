"""Joins the translations of a text's sentences into one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from statistics import fmean

from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.syntax.conllu import join_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.languages import gaps_between
from fairseq_syntax.text.subwords import count_characters


def join(line: str, sentences: Sequence[str], parts: Sequence[Translation]) -> Translation:
    """The translation of a line, from those of its `sentences`. The score is their mean."""
    if len(parts) == 1 or all(part.problem for part in parts):
        return parts[0]
    first, texts = parts[0], [part.text for part in parts]
    gaps = [
        breaks or gap for breaks, gap in zip(_line_breaks(line, sentences), gaps_between(texts))
    ]
    text = "".join(chain(*zip(texts, gaps)))
    alignment = None
    if first.alignment is not None:
        places = zip(parts, _places(line, sentences), _places(text, texts))
        pairs = ((old[i], new[j]) for part, old, new in places for i, j in part.alignment or ())
        alignment = tuple(dict.fromkeys(pairs))
    whole = Translation(
        text,
        fmean(part.score for part in parts if not part.problem),
        first.tree and Tree(tuple(chain(*(part.tree.nodes for part in parts if part.tree)))),
        alignment=alignment,
        graph=first.graph and join_graphs([p.graph or Graph() for p in parts], gaps, text),
        sentences=tuple(parts),
    )
    for number, part in enumerate(parts, 1):
        whole = whole.marked(
            part.problem and f"sentence {number} is left out: {part.problem}", True
        )
        whole = whole.marked(part.warning and f"sentence {number}: {part.warning}", part.failed)
    return whole


def _line_breaks(text: str, sentences: Sequence[str]) -> Iterator[str]:
    """Those between each sentence and the next."""
    end = text.index(sentences[0]) + len(sentences[0])
    for sentence in sentences[1:]:
        start = text.index(sentence, end)
        yield "\n" * text.count("\n", end, start)
        end = start + len(sentence)
    yield ""


def _places(whole: str, parts: Sequence[str]) -> list[list[int]]:
    """For each word of each part, the word of the `whole` that it is in."""
    ends = [*accumulate(map(len, whole.split()))]
    starts = accumulate(map(count_characters, parts), initial=0)
    return [
        [bisect_right(ends, place) for place in accumulate(map(len, part.split()), initial=start)]
        for part, start in zip(parts, starts)
    ]
