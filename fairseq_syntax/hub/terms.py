"""Gives the terms in an output the spelling that they were asked for in.

The search knows only their ids, which lose unknown characters, and may lose case and spacing.
"""

import re
from collections.abc import Sequence
from itertools import accumulate, chain, islice

import regex

from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.syntax.graph_trees import to_graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.subwords import count_characters

_CHARACTER = re.compile(r"\s*\S")  # With the spaces before it.
_SPACED_LETTER = r"[\p{LC}0-9]"


def respell(hypothesis: Hypothesis, terms: Sequence[str], codec: TextCodec) -> Hypothesis:
    """It must have its `text` and its `spellings`."""
    ids, spellings = hypothesis["tokens"].tolist(), hypothesis["spellings"]
    characters = _CHARACTER.findall(hypothesis["text"])
    starts = [*accumulate(map(count_characters, spellings), initial=0)]
    free = [*ids]
    for term in sorted(terms, key=len, reverse=True):
        pieces = [*chain(*codec.cut(codec.split(term)))]
        wanted = [piece.id for piece in pieces]
        places = (n for n in range(len(ids)) if wanted and free[n : n + len(wanted)] == wanted)
        if (first := next(places, None)) is None:
            continue
        free[first : first + len(wanted)] = [-1] * len(wanted)
        written, start = _CHARACTER.findall(term), 0
        written[0] = "".join(characters[starts[first] :][:1])[:-1] + written[0]
        ends = accumulate(count_characters(piece.spelling) for piece in pieces[:-1])
        for place, end in enumerate([*ends, len(written)], first):
            if size := starts[place + 1] - starts[place]:
                characters[starts[place] : starts[place + 1]] = _in_slots(written[start:end], size)
                start = end
    respelt = {"text": "".join(characters), "spellings": _regroup(characters, spellings)}
    if not (tree := hypothesis.get("tree")):
        return hypothesis | respelt
    nodes = tree.with_words(_regroup(characters, tree.words)).nodes
    tree = Tree.pruned(node for node in nodes if node.word != "")
    graph = to_graph(tree, "".join(characters)) if "graph" in hypothesis else None
    return hypothesis | respelt | {"tree": tree, "graph": graph}


def holds(text: str, term: str) -> bool:
    """With `@@` pieces, a search may have met the term in the middle of a word."""
    apart = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, term) else ""
    return bool(regex.search(apart + regex.escape(term), text))


def _in_slots(characters: list[str], size: int) -> list[str]:
    """So many strings that spell these characters. `<unk>` has five, whatever it stands for."""
    slots = [*characters[: size - 1], "".join(characters[size - 1 :])]
    return [*slots, *[""] * size][:size]


def _regroup(characters: list[str], parts: Sequence[str]) -> list[str]:
    """What now stands where each of the text's parts stood."""
    rest = iter(characters)
    return ["".join(islice(rest, count_characters(part))).strip() for part in parts]
