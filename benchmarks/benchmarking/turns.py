"""Keeps a process for each side alive, and lets one work at a time."""

import logging
import multiprocessing
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from itertools import groupby
from multiprocessing.context import BaseContext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarking.rows import Row, Settings, Side

Figures = dict[str, Any]

_job: Any  # In a side's process.


def measure(rows: list[Row], settings: Settings) -> Iterator[tuple[Row, Figures, Figures]]:
    """Each row, with our side's figures and the peer's."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(settings.threads)
    # A fork server imports fairseq once for all, but CUDA does not survive a fork.
    context = multiprocessing.get_context("spawn" if settings.device == "cuda" else "forkserver")
    context.set_forkserver_preload(["fairseq", "fairseq_syntax"])
    for _, members in groupby(rows, key=lambda row: row.activity):  # These share their batches.
        group = list(members)
        sides = list(dict.fromkeys(side for row in group for side in (row.peer, row.ours)))
        print(f"{group[0].activity}: {', '.join(side.name for side in sides)}", file=sys.stderr)
        figures = _take_turns(sides, settings, context)
        yield from ((row, figures[row.ours], figures[row.peer]) for row in group)


def _take_turns(sides: list[Side], settings: Settings, context: BaseContext) -> dict[Side, Figures]:
    """The first side chooses the batches."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pools = {side: stack.enter_context(ProcessPoolExecutor(1, context)) for side in sides}
        for start in [pools[side].submit(_start, side, settings, scratch) for side in sides]:
            start.result()

        def call(side: Side, method: str, *args: Any) -> Any:
            return pools[side].submit(_call, method, *args).result()

        batches = call(sides[0], "choose_batches")
        for side in sides:
            call(side, "warm_up", batches)
        seconds: dict[Side, list[float]] = {side: [] for side in sides}
        for repeat in tqdm(range(settings.repeats), unit=" repeats", leave=False, disable=None):
            for side in reversed(sides) if repeat % 2 else sides:
                seconds[side].append(call(side, "time_pass", batches))
        common = {"sentences": sum(map(len, batches))}
        return {s: common | {"seconds": seconds[s]} | call(s, "describe") for s in sides}


def build_job(side: Side, settings: Settings, scratch: Path) -> Any:
    module, name = side.job.split(".")
    job = getattr(import_module(f"benchmarking.{module}"), name)
    return job(settings, scratch, side.model, *side.options)


def _start(side: Side, settings: Settings, scratch: Path) -> None:
    global _job
    import torch

    sys.stdout = sys.stderr
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")  # Each process would repeat fairseq's deprecations.
    # A job's own workers start as under the commands, and not as this process was started.
    multiprocessing.set_start_method(None, force=True)
    torch.set_flush_denormal(settings.flush_denormals)  # First, so that its threads inherit it.
    torch.set_num_threads(settings.threads)
    _job = build_job(side, settings, scratch)


def _call(method: str, *args: Any) -> Any:
    return getattr(_job, method)(*args)
