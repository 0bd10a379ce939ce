"""Runs commands side by side, here or on a cluster, each as soon as those it needs are done."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import torch
from tqdm import tqdm

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.writing import claim

# A job's input is a pipe from the process that started it. However that process ends, the pipe
# closes, and this kills the job with all its workers.
_WATCHDOG = "exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) &"


class Job(NamedTuple):
    """A shell command. It has succeeded once there is a .done file beside its log."""

    log: Path
    command: str
    needs: Sequence[Path] = ()  # The logs of the jobs that must succeed first.
    updates: int = 0  # Those of a training run.


def is_done(log: Path) -> bool:
    return log.with_suffix(".done").exists()


def read_log(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.exists() else ""


class Process:
    """A job that is running on this machine. Its methods are those of submitit's jobs."""

    def __init__(self, job: Job, **environment: str) -> None:
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        marker = shlex.quote(str(job.log.with_suffix(".done")))
        job.log.parent.mkdir(parents=True, exist_ok=True)
        with job.log.open("ab") as log:
            claim(log, job.log)  # The job inherits the claim, so it never runs twice at once.
            self.shell = subprocess.Popen(
                ["sh", "-c", f"{_WATCHDOG} {job.command} && : > {marker}"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | environment | {"PATH": path, "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,
            )

    def done(self) -> bool:
        if has_ended := self.shell.poll() is not None:
            self.cancel()  # Its watchdog.
        return has_ended

    def cancel(self, check: bool = False) -> None:
        cast(IO[bytes], self.shell.stdin).close()
        self.shell.wait()


Start = Callable[[Job, int], Any]  # From a job and a free slot, counted from 0, to a Process.


def on_this_machine(slots: int) -> Start:
    """Each slot has a share of the cores, and one GPU if there are any."""
    threads = os.environ.get("OMP_NUM_THREADS", str(max(torch.get_num_threads() // slots, 1)))
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [*map(str, range(count))] or [""]
    return lambda job, slot: Process(
        job, OMP_NUM_THREADS=threads, CUDA_VISIBLE_DEVICES=gpus[slot % len(gpus)]
    )


def on_cluster(folder: Path, pairs: Sequence[str]) -> Start:
    """Each of the `pairs` is KEY=VALUE, for submitit's `update_parameters`, or its `cluster`."""
    options: dict[str, Any] = {"cluster": "slurm", "timeout_min": 24 * 60, "slurm_gpus_per_node": 1}
    for key, _, value in (pair.partition("=") for pair in pairs):
        options[key] = int(value) if value.isdecimal() else value
    try:
        import submitit

        executor = submitit.AutoExecutor(folder, cluster=options.pop("cluster"))
        executor.update_parameters(**options)
    except (ImportError, RuntimeError, NameError, ValueError, AssertionError) as error:
        raise InputError(f"--slurm cannot use submitit: {error}") from None
    return lambda job, slot: executor.submit(lambda: Process(job).shell.wait())


def run_jobs(plan: Callable[[], list[Job]], failed: set[Path], start: Start, slots: int) -> None:
    """Run all that can be run, the earliest first, and add the log of each failure to `failed`.

    The `plan` is asked again whenever a job ends, since the later commands depend on the results.
    """
    running: dict[int, tuple[Job, Any]] = {}
    jobs = plan()
    total, done = sum(job.updates for job in jobs), sum(map(_updates_done, jobs))
    style = {"unit": " updates", "smoothing": 0, "mininterval": 1 if sys.stderr.isatty() else 60}
    bar = tqdm(total=total, initial=done, miniters=0, disable=done == total, **style)
    try:
        while True:
            # A job that has ended unnoticed still counts as running, as the plan may predate that.
            jobs, taken = plan(), failed | {job.log for job, _ in running.values()}
            waiting = [job for job in jobs if job.log not in taken and not is_done(job.log)]
            ready = [x for x in waiting if taken.isdisjoint(x.needs) and all(map(is_done, x.needs))]
            for slot, job in zip([x for x in range(slots) if x not in running], ready):
                bar.write(f"+ {job.command}")
                sys.stdout.flush()
                running[slot] = job, start(job, slot)
            if not running:
                return
            bar.total = sum(job.updates for job in jobs)  # Preprocessing may have dropped pairs.
            while not (ended := [slot for slot, (_, process) in running.items() if process.done()]):
                bar.update(sum(map(_updates_done, jobs)) - bar.n)
                time.sleep(0.5)
            for job, _ in map(running.pop, ended):
                if not is_done(job.log):
                    failed.add(job.log)
                    bar.write(f"A job failed; its log is {job.log}")
    finally:
        bar.close()
        for _, process in running.values():
            process.cancel(check=False)


def _updates_done(job: Job) -> int:
    if is_done(job.log) or not job.updates:
        return job.updates
    return int(re.findall(r"num_updates[= ](\d+)", "num_updates 0\n" + read_log(job.log))[-1])
