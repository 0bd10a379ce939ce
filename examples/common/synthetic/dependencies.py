"""German dependency trees, written as plain text or as CoNLL-U."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

CONTRACTIONS = {("in", "dem"): "im", ("an", "dem"): "am"}


@dataclass(eq=False)
class Word:
    """A syntactic word; the root has no head."""

    form: str
    upos: str
    head: Word | None
    deprel: str


@dataclass(frozen=True)
class Token:
    """A written token: one word, or the two words of a contraction."""

    form: str
    words: list[Word]
    space_after: bool


def text(words: list[Word]) -> str:
    """Spell the sentence as people write it."""
    return "".join(token.form + " " * token.space_after for token in _tokens(words)).rstrip()


def conllu(words: list[Word], sent_id: str) -> str:
    """Write one CoNLL-U sentence, with the blank line that ends it."""
    ids = {word: number for number, word in enumerate(words, start=1)}
    lines = [f"# sent_id = {sent_id}", f"# text = {text(words)}"]
    for token in _tokens(words):
        misc = "_" if token.space_after else "SpaceAfter=No"
        if len(token.words) > 1:
            span = f"{ids[token.words[0]]}-{ids[token.words[-1]]}"
            lines.append(_row(span, token.form, "_", "_", "_", misc))
            misc = "_"
        for word in token.words:
            head = ids[word.head] if word.head else 0
            lines.append(_row(str(ids[word]), word.form, word.upos, str(head), word.deprel, misc))
    return "\n".join(lines) + "\n\n"


def _tokens(words: list[Word]) -> Iterator[Token]:
    start = 0
    while start < len(words):
        pair = words[start : start + 2]
        contraction = CONTRACTIONS.get((pair[0].form, pair[-1].form))
        end = start + (2 if contraction else 1)
        space_after = end == len(words) or words[end].upos != "PUNCT"
        yield Token(contraction or words[start].form, words[start:end], space_after)
        start = end


def _row(id_: str, form: str, upos: str, head: str, deprel: str, misc: str) -> str:
    return "\t".join((id_, form, "_", upos, "_", "_", head, deprel, "_", misc))
