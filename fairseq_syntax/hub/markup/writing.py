"""Makes the translation of a line's plain text into that of the line as it was given."""

import html
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from fairseq_syntax.hub.links.projection import Links, Projection, Words
from fairseq_syntax.hub.markup.placeholders import NUMBER
from fairseq_syntax.hub.markup.placing import place_tags
from fairseq_syntax.hub.markup.reading import Line
from fairseq_syntax.hub.offsets import Span, locate, renumber_words
from fairseq_syntax.hub.translation import Translation
from fairseq_syntax.syntax.conllu import join_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.languages import gaps_between


def finish(result: Translation, line: Line) -> Translation:
    """With its markup, and with the offsets of its phrases. Its `sentences` get no tags."""
    source = Words(line.text) if result.links else None
    bare = replace(line, is_escaped=False, tags=[]) if result.sentences else line
    sentences = tuple(_finish(part, bare, source) for part in result.sentences)
    result = _finish(replace(result, sentences=sentences) if sentences else result, line, source)
    if sentences and result.graph and line.placeholders:  # Each sentence keeps its own root.
        graphs = [part.graph or Graph() for part in sentences]
        gaps = gaps_between([part.text for part in sentences])
        result = replace(result, graph=join_graphs(graphs, gaps, result.graph.text))
    if result.alignment and line.origins:
        new = renumber_words(line.text, line.given, line.origins)
        pairs = ((k, j) for i, j in result.alignment for k in new[i])
        return replace(result, alignment=tuple(dict.fromkeys(pairs)))
    return result


def _finish(result: Translation, line: Line, source: Words | None) -> Translation:
    tags, kept = [], set()
    if line.tags and source and result.links and not result.problem:
        projection = Projection(result.links, source, Words(result.text))
        tags = place_tags(line, projection, len(result.text))
    if line.placeholders:
        characters = [*result.text]
        found = [x for x in NUMBER.finditer(result.text) if x[0] in line.placeholders]
        for x in found:
            characters[slice(*x.span())] = [line.placeholders[x[0]], *[""] * (len(x[0]) - 1)]
        moved = [*accumulate(map(len, characters), initial=0)]
        kept = {offset for x in found for offset in range(moved[x.start()], moved[x.end()])}
        result, tags = result.respelt(characters), [(moved[offset], tag) for offset, tag in tags]

    tree = result.tree
    if not tree and result.alignment is not None:
        tree = Tree.flat(_written_words(result.text))
    if tree:
        tree = Tree(tree.nodes, tuple(locate(tree.words, result.text)))
    if tree and source and result.links and result.alignment is not None:
        back = Links(result.links.target, result.links.source, result.links.weight)
        tree = _with_sources(tree, Projection(back, Words(result.text), source), line)
    if line.is_escaped:
        text, places = _write(result.text, tags, kept)
        result = result.moved(text, places)
        if tree:
            spans = ((places[a][0], places[b - 1][1]) if a < b else (0, 0) for a, b in tree.spans)
            tree = replace(tree, spans=tuple(spans))
    words = tuple(tree.leaves()) if tree and result.alignment is not None else None
    return replace(result, tree=result.tree and tree, words=words, links=None)


def _written_words(text: str) -> list[str]:
    words = Words(text)
    firsts = np.flatnonzero(~words.is_joined).tolist()
    return [text[slice(*words.span(first, stop))] for first, stop in pairwise(firsts)]


def _with_sources(tree: Tree, back: Projection, line: Line) -> Tree:
    sources = []
    for node in tree.walk():
        words = back.source.within(node.start, node.end)
        room = back.reach(words)
        sources.append(room and line.origin(*back.target.span(*back.best_run(words, room))))
    return replace(tree, sources=tuple(sources))


def _write(text: str, tags: list[tuple[int, str]], kept: set[int]) -> tuple[str, list[Span]]:
    """The text with its tags, escaped but at the `kept` offsets, and each character's new span."""
    before = [""] * (len(text) + 1)
    for offset, tag in tags:
        before[offset] += tag
    parts = []
    for offset, c in enumerate(text):
        parts += [before[offset], c if offset in kept else html.escape(c, quote=False)]
    ends = [*accumulate(map(len, parts))]
    return "".join(parts) + before[-1], [*zip(ends[::2], ends[1::2])]
