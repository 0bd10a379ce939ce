"""Parses a text file, or one shard of it."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.line_parser import DEFAULT_BATCH_SIZE, LineParser
from fairseq_syntax.parsers.loading import load_graph_parser, load_tree_parser
from fairseq_syntax.parsers.partial_output import PartialOutput
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.conllu import format_graph
from fairseq_syntax.syntax.cut_text import Cutting
from fairseq_syntax.syntax.text import read_lines, too_long

# For each kind of parse, how to load its parser and how to write a record.
KINDS: dict[str, tuple[Callable[..., LineParser[Any]], Callable[[Any], str]]] = {
    "dependencies": (load_graph_parser, format_graph),
    "constituents": (load_tree_parser, "{}\n".format),
}
BATCHES_PER_SAVE = 16

_SHOWN_FALLBACKS = 10
_SAMPLE = 1_000  # Lines that show how the text was cut.


@dataclass(frozen=True)
class ParseJob:
    input: Path
    output: Path
    kind: str
    settings: ParserSettings
    device: str | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    num_shards: int = 1
    shard_id: int = 0
    overwrite: bool = False
    bpe: str | None = None  # How the text was cut, or "none". By default, its marks say.
    tokenizer: str | None = None


def parse_file(job: ParseJob) -> str:
    """Do the job, or what a killed run left of it. Returns a summary."""
    PartialOutput.clear_up(job.output.resolve())
    _check(job)
    total, digest = _survey(job.input)
    start, end = (total * i // job.num_shards for i in (job.shard_id, job.shard_id + 1))
    identity = {
        "input": digest,
        "--kind": job.kind,
        "parser settings": job.settings.to_json(),
        "model files": _model_files(job.settings),
        "shards": f"{job.shard_id}/{job.num_shards}",
    }
    if (cutting := _cutting(job)) != Cutting():
        identity["--bpe and --tokenizer"] = flags = cutting.flags()
        print(f"{job.input} is cut text; undoing {flags}", file=sys.stderr)
    with PartialOutput(job.output.resolve(), identity, job.overwrite) as output:
        if done := output.progress.lines:
            print(f"resuming after {done:,} of {end - start:,} lines", file=sys.stderr)
        _parse_lines(job, cutting, output, start, end)
        if _survey(job.input) != (total, digest):
            raise InputError(f"{job.input} changed while it was being parsed")
        output.finish()
    return f"{job.output}: lines: {end - start:,}, fallbacks: {output.progress.fallbacks:,}"


def _cutting(job: ParseJob) -> Cutting:
    lines = islice(read_lines(job.input, cut_long=True), _SAMPLE)
    return Cutting.guess([line for line in lines if not too_long(line)], job.bpe, job.tokenizer)


def _parse_lines(
    job: ParseJob, cutting: Cutting, output: PartialOutput, start: int, end: int
) -> None:
    load, format_record = KINDS[job.kind]
    parser = load(job.settings, job.device)
    progress = output.progress
    lines = islice(read_lines(job.input, cut_long=True), start + progress.lines, end)
    language = None if job.settings.pretokenized else job.settings.lang
    with tqdm(total=end - start, initial=progress.lines, unit=" lines", disable=None) as bar:
        while chunk := list(islice(lines, job.batch_size * BATCHES_PER_SAVE)):
            natural = [x if too_long(x) else cutting.undo(x, language) for x in chunk]
            parses = parser.parse(natural, job.batch_size)
            numbered = enumerate(parses, start + progress.lines + 1)
            problems = [(number, problem) for number, (_, problem) in numbered if problem]
            for number, problem in problems[: max(0, _SHOWN_FALLBACKS - progress.fallbacks)]:
                bar.write(f"{job.input}, line {number}: fallback: {problem}", file=sys.stderr)
            text = "".join(format_record(record) for record, _ in parses)
            output.append(text, len(chunk), len(problems))
            bar.update(len(chunk))


def _check(job: ParseJob) -> None:
    if not 0 <= job.shard_id < job.num_shards:
        raise InputError(f"--shard-id must be from 0 to {job.num_shards - 1}, --num-shards less 1")
    if not job.input.exists():
        raise InputError(f"there is no file {job.input}")
    if not job.input.is_file():
        raise InputError(f"{job.input} is not a regular file; save the text to one")
    if job.output.exists():
        if not job.output.is_file():
            raise InputError(f"{job.output} is not a regular file; give -o a file's name")
        if job.output.samefile(job.input):
            raise InputError(f"{job.output} is the input; give -o another name")
        if not job.overwrite:
            raise InputError(f"{job.output} exists; pass --overwrite to replace it")


def _survey(path: Path) -> tuple[int, str]:
    """The number of lines and their digest. Bad bytes show up here, before a model loads."""
    count, digest = 0, hashlib.sha256()
    for line in read_lines(path, cut_long=True):
        count += 1
        digest.update(line.encode() + b"\n")
    return count, digest.hexdigest()


def _model_files(settings: ParserSettings) -> str:
    """Enough about a model folder to notice that it has been trained again."""
    files = sorted(Path(settings.model).glob("*.pt")) if settings.model else []
    return str([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
