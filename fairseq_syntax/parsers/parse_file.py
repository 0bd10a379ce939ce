"""Parses a text file, or one shard of it."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines, too_long
from fairseq_syntax.io.workers import map_in_order
from fairseq_syntax.io.writing import locked
from fairseq_syntax.parsers.line_parser import DEFAULT_BATCH_SIZE, LineParser
from fairseq_syntax.parsers.loading import load_graph_parser, load_tree_parser, with_model
from fairseq_syntax.parsers.partial_output import PartialOutput
from fairseq_syntax.parsers.settings import ParserSettings
from fairseq_syntax.syntax.conllu import format_graph
from fairseq_syntax.text.subwords import Cutting

# For each kind of parse, how to load its parser, and how to write the record of a numbered line.
KINDS: dict[str, tuple[Callable[..., LineParser[Any]], Callable[[Any, int], str]]] = {
    "dependencies": (load_graph_parser, format_graph),
    "constituents": (load_tree_parser, "{}\n".format),
}
BATCHES_PER_SAVE = 16

_SHOWN_FALLBACKS = 10
_FEW_FALLBACKS, _FALLBACK_SHARE = 3, 0.1  # A job with more than both has failed.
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
    workers: int = 1


@dataclass
class _ChunkParser:
    """Each process loads the parser for itself, when it is first needed."""

    job: ParseJob
    cutting: Cutting

    @cached_property
    def parser(self) -> LineParser[Any]:
        if self.job.workers > 1:
            import torch

            torch.set_num_threads(1)
        return KINDS[self.job.kind][0](self.job.settings, self.job.device)

    def __call__(self, lines: dict[int, str]) -> tuple[str, dict[int, str | None]]:
        """From lines by their numbers, to their records and the reason for each fallback."""
        job, format_record = self.job, KINDS[self.job.kind][1]
        language = None if job.settings.pretokenized else job.settings.lang
        natural = [x if too_long(x) else self.cutting.undo(x, language) for x in lines.values()]
        parses = dict(zip(lines, self.parser.parse(natural, job.batch_size)))
        records = [record for record, _ in parses.values()]
        if job.kind == "dependencies":
            stamp = job.settings.stamp(job.output)
            records = [replace(graph, parser=stamp) for graph in records]
        text = "".join(map(format_record, records, parses))
        return text, {number: problem for number, (_, problem) in parses.items()}


def parse_file(job: ParseJob) -> str:
    """Do the job, or what a killed run left of it. Returns a summary."""
    _check(job)
    total, digest = _survey(job.input)
    job = replace(job, settings=with_model(job.settings))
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
    path = job.output.resolve()
    with locked(Path(f"{path}.partial.lock"), path):
        output = PartialOutput(path, identity, job.overwrite)
        if done := output.progress.lines:
            print(f"resuming after {done:,} of {end - start:,} lines", file=sys.stderr)
        _parse_lines(job, cutting, output, start, end)
        if _survey(job.input) != (total, digest):
            raise InputError(f"{job.input} changed while it was being parsed")
        output.finish()
    lines, fallbacks = end - start, output.progress.fallbacks
    summary = f"{job.output}: lines: {lines:,}, fallbacks: {fallbacks:,}"
    if fallbacks > min(lines / 2, max(_FEW_FALLBACKS, _FALLBACK_SHARE * lines)):
        raise InputError(
            f"{summary}, which is too many to use; check that each line is one sentence, "
            "in the parser's language"
        )
    return summary


def _cutting(job: ParseJob) -> Cutting:
    lines = islice(read_lines(job.input, cut_long=True), _SAMPLE)
    return Cutting.guess([line for line in lines if not too_long(line)], job.bpe, job.tokenizer)


def _parse_lines(
    job: ParseJob, cutting: Cutting, output: PartialOutput, start: int, end: int
) -> None:
    progress, parse = output.progress, _ChunkParser(job, cutting)
    lines = islice(enumerate(read_lines(job.input, cut_long=True), 1), start + progress.lines, end)
    chunks = iter(lambda: dict(islice(lines, job.batch_size * BATCHES_PER_SAVE)), {})
    if job.workers == 1:
        parse({})  # A wrong model is refused even if there is nothing to parse.
    results = map(parse, chunks) if job.workers == 1 else map_in_order(parse, chunks, job.workers)
    with tqdm(total=end - start, initial=progress.lines, unit=" lines", disable=None) as bar:
        for text, reasons in results:
            problems = [(number, problem) for number, problem in reasons.items() if problem]
            for number, problem in problems[: max(0, _SHOWN_FALLBACKS - progress.fallbacks)]:
                bar.write(f"{job.input}, line {number}: fallback: {problem}", file=sys.stderr)
            output.append(text, len(reasons), len(problems))
            bar.update(len(reasons))


def _check(job: ParseJob) -> None:
    if not 0 <= job.shard_id < job.num_shards:
        raise InputError(f"--shard-id must be from 0 to {job.num_shards - 1}, --num-shards less 1")
    if not job.input.is_file():
        raise InputError(f"there is no file {job.input}; the text must be in a regular file")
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
    if not settings.model:
        return "[]"
    files = [*sorted(Path(settings.model).glob("*.pt")), *Path(settings.model).glob("parser/model")]
    return str([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
