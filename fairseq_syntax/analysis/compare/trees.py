"""The trees of a system's translations, to show beside the examples."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.metrics import own_output
from fairseq_syntax.metrics.tree_files import read_in_order
from fairseq_syntax.syntax.brackets import MAX_DEPTH
from fairseq_syntax.syntax.conllu import is_conllu
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.graph_trees import to_tree
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.text.spellings import letters, plainest

Parse = Tree | Graph


def read_parses(path: Path, translations: Sequence[str]) -> list[Parse]:
    """One for each translation, from brackets or CoNLL-U. One of other words is left empty."""
    parses = _read(path)
    filled = [place for place, line in enumerate(translations) if line.strip()]
    if len(parses) not in (len(translations), len(filled)):
        raise InputError(
            f"{path} has {len(parses):,} trees for {len(translations):,} translations; "
            "write (ROOT) for a sentence that has no tree"
        )
    found = dict(zip(filled, parses) if len(parses) == len(filled) else enumerate(parses))
    wrong = [p for p in filled if found[p].words and not _spells(found[p], translations[p])]
    if len(wrong) > len(filled) / 2:
        raise InputError(
            f"most trees of {path} are not of their translations: that of sentence {wrong[0] + 1} "
            f"has {' '.join(found[wrong[0]].words)[:60]!r} for {translations[wrong[0]][:60]!r}"
        )
    found |= dict.fromkeys(wrong, Tree())
    return [found.get(place, Tree()) for place in range(len(translations))]


def own_parses(path: Path, translations: Sequence[str]) -> list[Parse]:
    """Those that a system's output holds itself, if it does."""
    if path.is_file():  # A pipe cannot be read again.
        with suppress(InputError):  # As for text, or the JSON of a model without trees.
            return read_parses(path, translations)
    return []


def brackets(parses: Sequence[Parse], index: int) -> str | None:
    """That sentence's tree, if it is real and can be drawn. Dependencies become headed phrases."""
    if not parses or (parse := parses[index]).is_fallback or not parse.words:
        return None
    tree = to_tree(parse) if isinstance(parse, Graph) else parse
    return str(tree) if tree.depth < MAX_DEPTH else None


def _read(path: Path) -> list[Parse]:
    lines = [*read_lines(path)]
    if own_output.find_format(lines) == "conllu" or is_conllu(path):
        return [*own_output.graphs_by_line(path, lines)]
    return [*read_in_order(path, lines)]


def _spells(parse: Parse, line: str) -> bool:
    words = parse.words if isinstance(parse, Tree) else [token.text for token in parse.tokens]
    return letters("".join(map(plainest, words))) == letters("".join(map(plainest, line.split())))
