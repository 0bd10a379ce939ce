"""Reads what is to be scored: a system's translations, references, and files of scores."""

import logging
import math
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics import own_output
from fairseq_syntax.metrics.tree_files import read_in_order
from fairseq_syntax.syntax.conllu import parse_graph_at
from fairseq_syntax.syntax.cut_text import Cutting, has_bpe_marks, is_tokenised, join_bytes
from fairseq_syntax.syntax.spacing import guess_line
from fairseq_syntax.syntax.text import SPACES, compose, read_exact_lines, read_lines

logger = logging.getLogger(__name__)

INPUT_FORMATS = ("text", "log", *own_output.FORMATS)

_IF_TEXT = ". If this file is no log, pass --input-format text"
_RECORD = re.compile(r"\b(?P<kind>[STHD])-(?P<id>\d{1,9})\t(?P<fields>.*)")
_LOGGER_NOISE = re.compile(r"\d\d:\d\d:\d\d \| [A-Z]+ \| ")


@dataclass(frozen=True)
class Reading:
    """How to read a system's output. The fields are the flags of `score` and `compare`."""

    input_format: str | None = None  # One of INPUT_FORMATS. By default the contents say.
    detokenize: bool = False


def read_output(
    path: Path,
    references: Sequence[Sequence[str]] = (),
    language: str | None = None,
    reading: Reading = Reading(),
) -> list[str]:
    """A system's translations in input order, from text, a log, or any output of our commands.

    A log's pieces are joined. Its tokens are too, unless the `references` are tokenised.
    """
    lines = read_text(path)
    kind = reading.input_format or _find_format(path, lines)
    if kind in own_output.FORMATS:
        return _read_ours(path, lines, kind, language or "en")
    if kind == "log":
        lines = [*map(join_bytes, _read_log(path, lines))]
    cutting = Cutting() if reading.input_format == "text" else Cutting.guess(lines)
    if cutting.bpe == "subword_nmt" and kind != "log":
        raise InputError(
            f"{path} still has BPE's @@ marks, as in {next(filter(has_bpe_marks, lines))[:60]!r}; "
            "give the log of fairseq-generate, or remove them (--post-process subword_nmt) "
            "and detokenise (--tokenizer moses) before scoring. "
            "If they are part of the text, pass --input-format text"
        )
    lines = [*map(Cutting(cutting.bpe).undo, lines)]
    wants_natural = not any(map(is_tokenised, references)) if references else cutting.tokenizer
    is_unfair = wants_natural and is_tokenised(lines)
    if reading.detokenize or (is_unfair and kind == "log"):
        return [Cutting(tokenizer="moses").undo(line, language or "en") for line in lines]
    if is_unfair and references:
        logger.warning("%s is tokenised, and the references are not; see --detokenize", path)
    return lines


def _find_format(path: Path, lines: list[str]) -> str:
    if any((record := _RECORD.match(line)) and record["kind"] in "HD" for line in lines):
        return "log"
    if any("| fairseq_cli.generate |" in line for line in lines):
        raise InputError(f"{path} is a log with no translations; generate it without --quiet")
    return own_output.find_format(lines) or "text"


def _read_ours(path: Path, lines: list[str], kind: str, language: str) -> list[str]:
    if kind == "conllu":
        return [parse_graph_at(path, record).text for record in own_output.best_graphs(path)]
    if kind != "tree":
        lines = [text for _, text in own_output.read_best(path, lines, kind, "text")]
    if own_output.find_format(lines) != "tree" and kind != "tree":
        return lines
    logger.warning("%s holds trees, which have no spacing, so that is guessed", path)
    return [guess_line(tree, language) for tree in read_in_order(path)]


def read_references(paths: Sequence[Path]) -> list[list[str]]:
    """One list for each file. A blank line is a missing reference, so another file's stands in."""
    files = [*map(read_text, paths)]
    for path, lines in zip(paths, files):
        if sum("\t" in line.strip() for line in lines) > sum(map(bool, lines)) / 2:
            raise InputError(
                f"most lines of {path} have a tab; if it holds several references or other "
                "columns, give each reference a file of its own (cut -f N), with --ref for each"
            )
    for place, row in enumerate(zip(*files)):
        filled = next((line for line in row if line.strip()), "")
        for lines in files:
            lines[place] = lines[place] if lines[place].strip() else filled
    return files


def warn_of_case(name: str, lines: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    if "".join(lines).islower() and not all("".join(other).islower() for other in references):
        logger.warning("%s has no capitals, and the references do; see --lowercase", name)


def read_text(path: Path) -> list[str]:
    """One sentence a line, without final spaces but not normalised, as sacrebleu reads it."""
    lines = [line.rstrip(" ") for line in read_exact_lines(path)]
    if not lines:
        raise InputError(f"{path} is empty")
    if number := next((n for n, line in enumerate(lines, 1) if line != compose(line)), 0):
        problem = "the text is not in Unicode NFC; letters match only if they are encoded alike"
        logger.warning("%s, line %d: %s", path, number, problem)
    return lines


def read_scores(path: Path) -> list[float]:
    """One finite number a line. Blank lines are passed over."""
    scores = []
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if not line:
            continue
        if not math.isfinite(score := _number(line)):
            raise InputError.at(path, number, f"expected a number like -0.25, found {line[:40]!r}")
        scores.append(score)
    if not scores:
        raise InputError(f"{path} is empty")
    return scores


def check_same_length(files: Mapping[Path, Sized]) -> None:
    """Refuse files that do not hold the same number of sentences."""
    (first, expected), *others = ((path, len(lines)) for path, lines in files.items())
    for path, length in others:
        if length != expected:
            raise InputError(
                f"the files differ in length: {first} has {expected:,} sentences "
                f"and {path} has {length:,}"
            )


def count_sentences(files: Mapping[Path, Sequence[object]]) -> int:
    """The length that the files share, if need be without the blank lines at their ends."""
    lengths = {*map(len, files.values())}
    if len(lengths) > 1:
        lengths = {*map(_length_without_blank_end, files.values())}
    if len(lengths) > 1 or lengths == {0}:
        check_same_length(files)
    return lengths.pop()


def _length_without_blank_end(records: Sequence[object]) -> int:
    filled = (n for n, r in enumerate(records, 1) if not isinstance(r, str) or r.strip(SPACES))
    return max(filled, default=0)


def _read_log(path: Path, lines: list[str]) -> list[str]:
    """The best hypothesis of each sentence. H- lines stand in where there are no D- lines."""
    # A progress bar may have left its text at the start of a line.
    records = [(n, match) for n, line in enumerate(lines, 1) if (match := _RECORD.search(line))]
    wanted = "D" if any(match["kind"] == "D" for _, match in records) else "H"
    best: dict[int, tuple[float, str]] = {}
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
        if math.isnan(score := _number(field)):
            problem = f"expected a score after {kind}-{index}, found {field[:40]!r}{_IF_TEXT}"
            raise InputError.at(path, number, problem)
        if "\r" in text or _LOGGER_NOISE.search(text):
            problem = "other output broke into this translation; keep stderr out of the log"
            raise InputError.at(path, number, problem)
        if index not in best or score > best[index][0]:
            best[index] = score, text
    if not best:
        raise InputError(f"{path} has no H- or D- lines, as a log of fairseq-generate has")
    if len(best) <= last:
        missing = next(index for index in range(last + 1) if index not in best)
        raise InputError(
            f"{path} has no translation of sentence {missing} ({last + 1 - len(best):,} missing); "
            f"the run was cut short, was one shard, or skipped long inputs{_IF_TEXT}"
        )
    return [best[index][1] for index in range(len(best))]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
