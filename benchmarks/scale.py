"""Measure how CPU time and memory grow with the corpus, and with the length of its sentences.

CORPUS holds train.SRC, train.TGT and train.TGT.tree; with --bert, train.SRC.conllu too.

corpus: preprocess with trees, then a few updates of fairseq-train, on CORPUS and on it repeated.
length: a training step and beam search on one batch, and on the same sentences joined into fewer.
The models are untrained, so each output is held to the mean length of the batch's references.

Each figure is from a process of its own with one thread, forked after fairseq has been imported.
"peak" is the most resident memory that it had during the job, and "added" is what the job added.
It needs Linux, which can reset a process's peak.
"""

import argparse
import heapq
import logging
import math
import multiprocessing
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli import train

import fairseq_syntax
from fairseq_syntax.analysis.report.tables import format_table
from fairseq_syntax.cli.arguments import positive
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.preprocessing.corpus import Corpus, Record
from fairseq_syntax.preprocessing.preprocess import preprocess
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.syntax.conllu import format_graph, join_graphs, parse_graph_at

TREE_MODEL = ["--arch", "seq2drnn_sync", "--criterion", "tree_cross_entropy"]
GRAPH_MODEL = ["--arch", "sgbd_small", "--bert-layers", "2", "--criterion", "cross_entropy"]
TRAINING = (
    "--task syntax_translation --optimizer adam --lr 1e-3 --max-tokens 1000 --max-update 10 "
    "--num-workers 0 --no-save --disable-validation --valid-subset train --log-format none --cpu"
)
LONG_SENTENCES = 6
STEP_REPEATS = 3

Job = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    added_mib: float


Row = tuple[str, Cost, Cost]  # A job, as it is and scaled up.


# Measuring


def measure(prepare: Callable[..., Job], *args: object, repeats: int = 1) -> Cost:
    """The cost of the job that `prepare(*args)` returns: its least time, and its first memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measure_here, partial(prepare, *args), repeats).result()


def _measure_here(prepare: Callable[[], Job], repeats: int) -> Cost:
    job, costs = prepare(), []
    for _ in range(repeats):
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
        before, start = _peak_mib(), time.process_time()
        job()
        costs.append(Cost(time.process_time() - start, _peak_mib(), _peak_mib() - before))
    return costs[0]._replace(seconds=min(cost.seconds for cost in costs))


def _peak_mib() -> float:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


# Jobs


def preprocessing(settings: PreprocessSettings) -> Job:
    return partial(preprocess, settings)


def training(data: Path) -> Job:
    return partial(train.main, _config(data, TREE_MODEL))


def training_step(data: Path, split: str, flags: list[str]) -> Job:
    _, model, criterion, sample = _one_batch(data, split, flags)
    return lambda: criterion(model, sample)[0].backward()


def decoding(data: Path, split: str, flags: list[str]) -> Job:
    task, model, _, sample = _one_batch(data, split, flags)
    length = sample["ntokens"] // sample["nsentences"] - 1
    search = argparse.Namespace(beam=5, min_len=length, max_len_b=length)
    return partial(task.inference_step, task.build_generator([model], search), [model], sample)


def _config(data: Path, flags: list[str]) -> Any:
    argv = [str(data), *TRAINING.split(), *flags]
    args = options.parse_args_and_arch(options.get_training_parser(), argv)
    return convert_namespace_to_omegaconf(args)


def _one_batch(data: Path, split: str, flags: list[str]) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The task, a new model, its criterion, and the whole split as a batch."""
    cfg = _config(data, flags)
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    criterion = task.build_criterion(cfg.criterion)
    task.load_dataset(split)
    dataset = task.dataset(split)
    return task, model, criterion, dataset.collater([dataset[i] for i in range(len(dataset))])


# Corpora


def write_corpus(
    corpus: Corpus, groups: Iterator[Sequence[Record]], prefix: Path, settings: PreprocessSettings
) -> str:
    """Write each group of the corpus's pairs as one pair, and return the files' prefix."""
    source, target = f"{prefix}.{settings.source_lang}", f"{prefix}.{settings.target_lang}"
    with ExitStack() as stack:
        names = source, target, f"{target}.tree", f"{source}.conllu"
        *files, parses = (stack.enter_context(open(n, "w", encoding="utf-8")) for n in names)
        for group in groups:
            rows = ((r.source, r.target, r.tree.text) for r in group)
            for file, parts in zip(files, zip(*rows)):
                print(*parts, file=file)
            if corpus.graphs:
                graphs = [parse_graph_at(corpus.graphs, record.graph) for record in group]
                text = " ".join(graph.text for graph in graphs)
                parses.write(format_graph(join_graphs(graphs, " " * len(graphs), text)))
    return str(prefix)


def _typical_records(corpus: Corpus, count: int) -> list[Record]:
    """Those nearest the median length on both sides, so that a batch has little padding."""

    def lengths(record: Record) -> tuple[int, int]:
        return len(record.source.split()), len(record.target.split())

    medians = [*map(median, zip(*map(lengths, corpus.records())))]
    return heapq.nsmallest(count, corpus.records(), lambda r: math.dist(lengths(r), medians))


# The two questions


def scale_corpus(settings: PreprocessSettings, factor: int, scratch: Path) -> Iterator[Row]:
    corpus = Corpus.find(settings.trainpref, settings, is_test=False)
    copies = ([record] for _ in range(factor) for record in corpus.records())
    prefix = write_corpus(corpus, copies, scratch / "repeated", settings)
    both = settings, replace(settings, trainpref=prefix, destdir=scratch / "large")
    yield "preprocess", *(measure(preprocessing, size) for size in both)
    yield "fairseq-train", *(measure(training, size.destdir) for size in both)


def scale_length(
    settings: PreprocessSettings, factor: int, bert: str | None, scratch: Path
) -> Iterator[Row]:
    """The vocabularies are the whole corpus's, so that the output layers have their real size."""
    whole = DataFolder(settings.destdir, settings.source_lang, settings.target_lang)
    if not whole.path.exists():
        measure(preprocessing, settings)
    settings = replace(settings, source_graphs=bool(bert), bert=bert)
    corpus = Corpus.find(settings.trainpref, settings, is_test=False)
    if corpus.size < LONG_SENTENCES * factor:
        raise InputError(f"{corpus.source} needs at least {LONG_SENTENCES * factor} lines")
    records = _typical_records(corpus, LONG_SENTENCES * factor)
    short = ([record] for record in records)
    long = (records[start : start + factor] for start in range(0, len(records), factor))
    settings = replace(
        settings,
        trainpref=write_corpus(corpus, short, scratch / "short", settings),
        validpref=write_corpus(corpus, long, scratch / "long", settings),
        destdir=scratch / "lengths",
        srcdict=whole.dictionary(whole.source),
        tgtdict=whole.dictionary(whole.target),
        sentencepiece_model=(whole.sentencepiece(whole.source), whole.sentencepiece(whole.target)),
    )
    measure(preprocessing, settings)
    for flags in [TREE_MODEL, GRAPH_MODEL] if bert else [TREE_MODEL]:
        for name, job in (("training step", training_step), ("beam 5", decoding)):
            short_cost, long_cost = (
                measure(job, settings.destdir, split, flags, repeats=STEP_REPEATS)
                for split in ("train", "valid")
            )
            yield f"{flags[1]}, {name}", short_cost, long_cost


def show(title: str, rows: Iterator[Row], factor: int) -> None:
    headers = [title]
    for figure in ("CPU s", "peak MiB", "added MiB"):
        headers += [figure, f"at {factor}×", "ratio"]
    cells = [
        [name, *(x for a, b in zip(plain, scaled) for x in (a, b, b / a if a else None))]
        for name, plain, scaled in rows
    ]
    formats = ["", ".2f", ".2f", ".2f", *[".0f", ".0f", ".2f"] * 2]
    print(format_table(headers, cells, formats), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS", help="the raw text and its annotations")
    add("-s", "--source-lang", default="de", metavar="SRC", help="default: de")
    add("-t", "--target-lang", default="en", metavar="TGT", help="default: en")
    add("--bert", metavar="NAME_OR_DIR", help="also measure a graph model, on 2 layers of it")
    add("--factor", type=positive, default=10, metavar="N", help="how many times more (10)")
    add("--only", choices=("corpus", "length"), help="default: both")
    args = parser.parse_args()
    if sys.platform != "linux":
        raise InputError("this script needs Linux")
    fairseq_syntax.register()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")  # fairseq and hydra repeat theirs in every process.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        scratch, prefix = Path(name), str(args.corpus / "train")
        settings = PreprocessSettings(
            args.source_lang, args.target_lang, scratch / "data", prefix, target_trees=True
        )
        if args.only != "length":
            show("corpus", scale_corpus(settings, args.factor, scratch), args.factor)
        if args.only != "corpus":
            show("length", scale_length(settings, args.factor, args.bert, scratch), args.factor)


if __name__ == "__main__":
    main()
