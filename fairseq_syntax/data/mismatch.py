"""Why a line does not give the pieces that a data-bin holds for it."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from fairseq_syntax.data.pipeline import Pipeline
from fairseq_syntax.errors import flag_name
from fairseq_syntax.syntax.cut_text import spell_pieces, without_moses_marks


def explain(codec: Pipeline, line: str, stored: list[int]) -> str:
    """The cause and the remedy. `stored` are the data-bin's ids."""
    settings, symbols = codec.settings, [codec.dictionary[i] for i in stored]
    if settings.bpe and not (codec.codes or codec.model):
        return "it is not in the data-bin's pieces; raw text needs the BPE's codes or model"
    if flag := better_flag(codec, line, stored):
        return f"the data-bin was made with other settings; {flag}"

    def tokens(pieces: list[str]) -> str:
        spellings = spell_pieces(pieces, settings.bpe, settings.bpe_separator)
        return "".join(without_moses_marks(spellings)).strip()

    theirs = glob.escape(tokens(symbols)).replace("<unk>", "*")
    ours = [tokens(pieces) for pieces in (codec.recut(line), codec.symbols(line), line.split())]
    if any(fnmatchcase(text, theirs) for text in ours[:2]):
        name = "--sentencepiece-model" if codec.model else "--bpe-codes"
        cause = f"its words are cut differently, so these are not the data-bin's {name}"
    elif any(fnmatchcase(_letters(text), _letters(theirs)) for text in ours[:2]):
        cause = "it is tokenised differently; give the text that fairseq-preprocess was given"
    elif any(fnmatchcase(_letters(text).lower(), _letters(theirs).lower()) for text in ours):
        cause = "its casing differs; see --lowercase and --truecase-model"
    else:
        cause = "it is another sentence. Is one file shifted?"
    return f"{cause} (the data-bin has {' '.join(symbols)[:200]!r})"


def better_flag(codec: Pipeline, line: str, stored: list[int]) -> str | None:
    """The changes of flags, if there are any, with which a line gives these ids."""
    for changes in _changes(codec):
        other = Pipeline(replace(codec.settings, **changes), *_place(codec))
        if stored in map(other.ids, (other.recut(line), *other.ways_to_cut(line))):
            return " and ".join(_advice(name, value) for name, value in changes.items())
    return None


def _place(codec: Pipeline) -> tuple[Any, ...]:
    return codec.folder, codec.language, codec.dictionary


def _changes(codec: Pipeline) -> Iterator[dict[str, Any]]:
    settings = codec.settings
    case = {"lowercase": not settings.lowercase}
    tokenisers: list[dict[str, Any]] = [{"tokenizer": None if settings.tokenizer else "moses"}]
    if settings.tokenizer:
        names = "moses_no_dash_splits", "moses_no_escape"
        tokenisers[:0] = [{name: not getattr(settings, name)} for name in names]
    yield from (case, *tokenisers, *(case | change for change in tokenisers))


def _advice(name: str, value: str | bool | None) -> str:
    flag = flag_name(name) + f" {value}" * isinstance(value, str)
    casing = " (the casing differs)" * (name == "lowercase")
    return f"{'pass' if value else 'leave out'} {flag}{casing}"


def _letters(text: str) -> str:
    return "".join(text.split())
