"""Reads what is to be scored: a system's translations, references, and files of scores."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import SPACES, compose, read_exact_lines, read_lines
from fairseq_syntax.metrics import own_output, text_form
from fairseq_syntax.metrics.tree_files import read_in_order
from fairseq_syntax.text.spacing import guess_line
from fairseq_syntax.text.subwords import Cutting, join_bytes

logger = logging.getLogger(__name__)

INPUT_FORMATS = ("text", "log", *own_output.FORMATS)

_IF_TEXT = ". If this file is no log, pass --input-format text"
_AS_IT_IS = ". To score the lines as they are, pass --input-format text"
_RECORD = re.compile(r"\b(?P<kind>[STHD])-(?P<id>\d{1,9})\t(?P<fields>.*)")
_LOGGER_NOISE = re.compile(r"\d\d:\d\d:\d\d \| [A-Z]+ \| ")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a system's output. The first four are flags of `score` and `compare`."""

    input_format: str | None = None  # One of INPUT_FORMATS. By default the contents say.
    detokenize: bool = False
    lowercase: bool = False
    language: str = "en"
    is_scored: bool = True  # Text that is only shown may have any form.


def read_output(
    path: Path, references: Sequence[Sequence[str]] = (), options: ReadOptions = ReadOptions()
) -> list[str]:
    """A system's translations in input order, from text, a log, or any output of our commands.

    Pieces are joined, and so are tokens unless the `references` are tokenised. What is then not
    plain text of the references' form is refused.
    """
    lines, language = read_text(path), options.language
    if options.input_format == "text":
        return _detokenised(lines, language) if options.detokenize else lines
    kind = options.input_format or _find_format(path, lines)
    if kind == "log":
        lines = _read_log(path, lines)
    elif kind != "text":
        lines, kind = _read_ours(path, lines, kind, language)
    cutting = Cutting.guess(lines := [*map(join_bytes, lines)])
    lines = [*map(Cutting(cutting.bpe).undo, lines)]
    if references and all(line == compose(line) for other in references for line in other):
        lines = [*map(compose, lines)]
    has_tokens = (
        all(text_form.is_more_tokenised(lines, other) for other in references)
        if references
        else bool(cutting.tokenizer)
    )
    if is_respaced := options.detokenize or has_tokens:
        logger.warning("%s is detokenised, by Moses's rules for --lang %s", path, language)
        lines = _detokenised(lines, language)
    is_respaced |= kind == "tree"
    fault = text_form.find_fault(lines, references, options.lowercase, is_respaced)
    if fault and options.is_scored:
        raise InputError(f"{path} {fault}{_AS_IT_IS if kind == 'text' else ''}")
    return lines


def _detokenised(lines: list[str], language: str) -> list[str]:
    return [Cutting(tokenizer="moses").undo(line, language) for line in lines]


def _find_format(path: Path, lines: list[str]) -> str:
    if any((record := _RECORD.match(line)) and record["kind"] in "HD" for line in lines):
        return "log"
    if any("| fairseq_cli.generate |" in line for line in lines):
        raise InputError(f"{path} is a log with no translations; generate it without --quiet")
    return own_output.find_format(lines) or "text"


def _read_ours(path: Path, lines: list[str], kind: str, language: str) -> tuple[list[str], str]:
    """The translations, and the format that they were in. A list may be one of trees."""
    if kind == "conllu":
        return [graph.text for graph in own_output.graphs_by_line(path, lines)], kind
    if kind != "tree":
        texts = [text for _, text in own_output.read_best(path, lines, kind, "text")]
        if own_output.find_format(texts) != "tree":
            return texts, kind
    return [guess_line(tree, language) for tree in read_in_order(path, lines)], "tree"


def read_references(paths: Sequence[Path], options: ReadOptions | None = None) -> list[list[str]]:
    """One list for each file. A blank line is a missing reference, so another file's stands in.

    They must be plain text, unless the command has `options` that say to take them as they are.
    """
    files = [*map(read_text, paths)]
    is_checked = not options or options.input_format != "text"
    for path, lines in zip(paths, files):
        if is_checked and (fault := text_form.find_fault(lines)):
            raise InputError(f"{path} {fault}{_AS_IT_IS if options else ''}")
    for place, row in enumerate(zip(*files)):
        filled = next((line for line in row if line.strip()), "")
        for lines in files:
            lines[place] = lines[place] if lines[place].strip() else filled
    return files


def read_text(path: Path) -> list[str]:
    """One sentence a line, without final spaces but not normalised, as sacrebleu reads it."""
    lines = [line.rstrip(" ") for line in read_exact_lines(path)]
    if not lines:
        raise InputError(f"{path} is empty")
    return lines


def read_scores(path: Path, limit: float = math.inf) -> list[float]:
    """One finite number a line, of a size from 1 / `limit` to `limit`. Blank lines are skipped."""
    scores = []
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if not line:
            continue
        if not math.isfinite(score := _number(line)):
            raise InputError.at(path, number, f"expected a number like -0.25, found {line[:40]!r}")
        if score and not 1 / limit <= abs(score) <= limit:
            problem = f"{line[:40]} is too extreme to test; rescale the scores, or take logarithms"
            raise InputError.at(path, number, problem)
        scores.append(score)
    if not scores:
        raise InputError(f"{path} is empty")
    return scores


def match_lengths(files: Sequence[tuple[Path, list]]) -> None:
    """Refuse files of different lengths, unless removing their final blank lines mends that."""
    (first, expected), *others = files
    if len({len(records) for _, records in files}) > 1:
        sizes = {_length_without_blank_end(records) for _, records in files}
        if len(sizes) == 1 and (size := sizes.pop()):
            for _, records in files:
                del records[size:]
    for path, records in others:
        if len(records) != len(expected):
            raise InputError(
                f"the files differ in length: {first} has {len(expected):,} sentences "
                f"and {path} has {len(records):,}"
            )


def _length_without_blank_end(records: Sequence[object]) -> int:
    filled = (n for n, r in enumerate(records, 1) if not isinstance(r, str) or r.strip(SPACES))
    return max(filled, default=0)


def _read_log(path: Path, lines: list[str]) -> list[str]:
    """Each sentence's first hypothesis, as fairseq scores it. H- lines stand in for D- lines."""
    # A progress bar may have left its text at the start of a line.
    records = [(n, match) for n, line in enumerate(lines, 1) if (match := _RECORD.search(line))]
    wanted = "D" if any(match["kind"] == "D" for _, match in records) else "H"
    best: dict[int, str] = {}
    previous, last = -1, 0
    for number, match in records:
        kind, index = match["kind"], int(match["id"])
        if index in best and (index != previous or kind == "S"):
            problem = f"sentence {index} comes a second time; does the file hold several runs?"
            raise InputError.at(path, number, problem)
        previous, last = index, max(last, index)
        if kind != wanted:
            continue
        field, _, text = match["fields"].partition("\t")
        if math.isnan(_number(field)):
            problem = f"expected a score after {kind}-{index}, found {field[:40]!r}{_IF_TEXT}"
            raise InputError.at(path, number, problem)
        if "\r" in text or _LOGGER_NOISE.search(text):
            problem = "other output broke into this translation; keep stderr out of the log"
            raise InputError.at(path, number, problem)
        best.setdefault(index, text)
    if not best:
        raise InputError(f"{path} has no H- or D- lines, as a log of fairseq-generate has")
    if len(best) <= last:
        missing = next(index for index in range(last + 1) if index not in best)
        raise InputError(
            f"{path} has no translation of sentence {missing} ({last + 1 - len(best):,} missing); "
            f"the run was cut short, was one shard, or skipped long inputs{_IF_TEXT}"
        )
    return [best[index] for index in range(len(best))]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
