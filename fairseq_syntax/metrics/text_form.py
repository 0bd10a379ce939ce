"""Whether translations and references are plain text of one form, as a score needs them to be."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from fairseq_syntax.io.lines import compose
from fairseq_syntax.text.languages import WIDE, compiled

_FEW = 0.02
_MARKUP = r"^\s*<(?!unk>)[^<>]+>(.*>)?\s*$"
_RECORD = r'^\s*[\[{]+\s*"[^"]*"\s*[:,]|^\([A-Z]* ?\([A-Z].*\)\)$|\d --> \d'
_TAG = r"__\w{2,12}__|<2\w+>|>>\w+<<|</?s>|<pad>|\[SEP\]|\b[a-z]{2,3}_([A-Z]{2}|[A-Z][a-z]{3})\b"
_PIECE = r"\S@@( |$)|▁\w|[￭｟]|</w>|\w ##\w|(Ġ\w{1,30} ){2}Ġ"
# What plain text lacks: its name, its pattern, the share of lines that may have it, and the remedy.
_NOT_PLAIN = (
    ("SGML or XML markup", _MARKUP, 0.5, "take out the sentences"),
    ("JSON, trees or subtitles' times", _RECORD, 0.2, "take out the sentences"),
    ("columns", r"\S *\t\s*\S| \|\|\| ", 0.5, "give each a file of its own (cut -f N)"),
    ("language tags or special tokens", _TAG, 0.5, "remove them"),
    ("the marks of subword pieces", _PIECE, _FEW, "join the pieces into words"),
)
_ESCAPE = r"&(apos|quot|#\d+);| @-@ "
_SYMBOL = r"<+unk>+|([\p{S}\p{Co}_@#*\\{}\[\]])"
_STOP = r"(?<=\S)( ?)[.,।॥۔،։።](?= |$)"  # No language has a space before these.
_AT_MARK = rf"^(?!(. )?[{WIDE}])(\W |. \W|. n't$)"  # No metric counts Chinese's spaces.
_WORD = r"[\p{L}\p{M}]+"


def find_fault(
    lines: Sequence[str],
    references: Sequence[Sequence[str]] = (),
    lowercase: bool = False,
    is_respaced: bool = False,
) -> str | None:
    """Why the lines cannot be scored, and what to do, in words that follow their file's name.

    Args:
        lowercase: the score will ignore case.
        is_respaced: their spacing is a detokeniser's guess, which the references must bear out.
    """
    for name, pattern, share, remedy in _NOT_PLAIN:
        if _share(lines, shows := compiled(pattern).search) > share:
            return f"is not plain text: it has {name}, {_example(lines, shows)}; {remedy}"
    for other in references:
        fault = _spelling(lines, other) or _spacing(lines, other, is_respaced)
        if fault := fault or (None if lowercase else _case(lines, other)):
            return f"and the references differ in form: {fault}"
    return None


def is_more_tokenised(lines: Sequence[str], others: Sequence[str]) -> bool:
    """Whether far more of their full stops and commas have a space before them."""
    ours, theirs = (_spaces_before_stops(side) for side in (lines, others))
    return ours.count(" ") / max(len(ours), 1) - theirs.count(" ") / max(len(theirs), 1) > 0.5


def _spelling(lines: Sequence[str], others: Sequence[str]) -> str | None:
    if found := _on_one_side(lines, others, lambda line: line != compose(line)):
        return f"only one is not in Unicode NFC, {found}; normalise it, as with uconv -x nfc"
    if found := _on_one_side(lines, others, compiled(_ESCAPE).search):
        return f"only one has a tokeniser's escapes, {found}; undo them, as --detokenize does"
    # Whatever else a tool has left in most lines, such as factors or a joiner of its own.
    symbols = [[{*compiled(_SYMBOL).findall(line)} for line in side] for side in (lines, others)]
    for side, (ours, theirs) in zip(("translations", "references"), (symbols, symbols[::-1])):
        for symbol in sorted(set().union(*ours) - set().union(*theirs, [""])):
            if sum(symbol in own for own in ours) > max(len(ours) / 2, 2):
                return f"only the {side} have the mark {symbol}, in most lines; remove it"
    return None


def _spacing(lines: Sequence[str], others: Sequence[str], is_respaced: bool) -> str | None:
    if is_more_tokenised(others, lines) and _spaces_before_stops(lines):
        return "only the references are tokenised; give the raw ones"
    apart = [found for pair in zip(lines, others) if is_respaced and (found := _cut_apart(*pair))]
    if len(apart) > _FEW * len(lines):
        return (
            f"the translations were tokenised, and still have spaces as in {apart[0]!r}; pass "
            "their --lang, or give text that your own detokeniser has joined"
        )
    return None


def _case(lines: Sequence[str], others: Sequence[str]) -> str | None:
    """Judged where both begin with the same two words, so that a poor output is not blamed."""
    starts = ([compiled(_WORD).findall(line)[:2] for line in pair] for pair in zip(lines, others))
    alike = [a[:1] == b[:1] for a, b in starts if a and " ".join(a).lower() == " ".join(b).lower()]
    if alike.count(False) > max(len(alike) / 2, _FEW * len(lines), 1):
        return (
            "most first words differ in case, as after lower-casing or truecasing; restore the "
            "capitals, or pass --lowercase"
        )
    return None


def _cut_apart(line: str, reference: str) -> str | None:
    """Two tokens that meet at a punctuation mark, and that the reference writes as one."""
    for first, second in pairwise(line.split()):
        is_at_mark = compiled(_AT_MARK).search(f"{first[-1]} {second}")
        if is_at_mark and first + second in reference and f"{first} {second}" not in reference:
            return f"{first} {second}"
    return None


def _spaces_before_stops(lines: Sequence[str]) -> list[str]:
    return [space for line in lines for space in compiled(_STOP).findall(line)]


def _on_one_side(
    lines: Sequence[str], others: Sequence[str], shows: Callable[[str], object]
) -> str | None:
    """An example, if more than a few lines of one side show it, and far fewer of the other."""
    for name, ours, theirs in ("translations", lines, others), ("references", others, lines):
        if any(theirs) and _share(ours, shows) > max(_FEW, 10 * _share(theirs, shows)):
            return f"{_example(ours, shows)} of the {name}"
    return None


def _share(lines: Sequence[str], shows: Callable[[str], object]) -> float:
    return sum(bool(shows(line)) for line in lines) / max(sum(map(bool, lines)), 1)


def _example(lines: Sequence[str], shows: Callable[[str], object]) -> str:
    number, line = next((n, line) for n, line in enumerate(lines, 1) if shows(line))
    return f"as in {line[:60]!r}, line {number}"
