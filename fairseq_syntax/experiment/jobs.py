"""Runs commands side by side, here or on a cluster, each as soon as those it needs are done."""

import os
import shlex
import subprocess
import sysconfig
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.writing import claim

# The job's input is a pipe from the process that started it. However that process ends, the pipe
# closes, and this kills the job with all its workers.
_WATCHDOG = "exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) &"


@dataclass(frozen=True)
class Job:
    """A command. It has succeeded once there is a .done file beside its log."""

    log: Path
    command: Sequence[str]
    needs: Sequence["Job"] = ()
    output: Path | None = None  # For what it prints, if that is not for the log.
    updates: int = 0  # Those of a training run.

    @property
    def marker(self) -> Path:
        return self.log.with_suffix(".done")

    @property
    def is_done(self) -> bool:
        return self.marker.exists()

    def read_log(self) -> str:
        return self.log.read_text("utf-8", errors="replace") if self.log.exists() else ""

    def __str__(self) -> str:
        redirection = f" > {shlex.quote(str(self.output))}" if self.output else ""
        return shlex.join(self.command) + redirection


class Process:
    """A job that is running on this machine. Its methods are those of submitit's jobs."""

    def __init__(self, job: Job, environment: dict[str, str]) -> None:
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        job.log.parent.mkdir(parents=True, exist_ok=True)
        with job.log.open("ab") as log:
            claim(log, job.log)  # The job inherits the claim.
            self.shell = subprocess.Popen(
                f"{_WATCHDOG} {job} && touch {shlex.quote(str(job.marker))}",
                shell=True,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | environment | {"PATH": path, "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,
            )

    def done(self) -> bool:
        return self.shell.poll() is not None

    def cancel(self) -> None:
        self.shell.communicate()


Start = Callable[[Job, int], Any]  # From a job and a free slot, counted from 0, to a Process.


def on_this_machine(slots: int) -> Start:
    """Each slot has a share of the cores, and one GPU if there are any."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = os.environ.get("OMP_NUM_THREADS", str(max((cores or 1) // slots, 1)))
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [*map(str, range(count))]

    def start(job: Job, slot: int) -> Process:
        gpu = gpus[slot % count] if count else ""
        return Process(job, {"OMP_NUM_THREADS": threads, "CUDA_VISIBLE_DEVICES": gpu})

    return start


def on_cluster(folder: Path, pairs: Sequence[str]) -> Start:
    """Each of the `pairs` is KEY=VALUE, for submitit's `update_parameters`, or its `cluster`."""
    try:
        import submitit
    except ImportError:
        raise InputError("--slurm needs submitit: pip install submitit") from None
    options: dict[str, Any] = {"cluster": "slurm", "timeout_min": 24 * 60, "slurm_gpus_per_node": 1}
    for key, _, value in (pair.partition("=") for pair in pairs):
        options[key] = int(value) if value.isdecimal() else value
    try:
        executor = submitit.AutoExecutor(folder, cluster=options.pop("cluster"))
        executor.update_parameters(**options)
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise InputError(f"--slurm: {error}") from None
    return lambda job, slot: executor.submit(_run_on_node, job)


def _run_on_node(job: Job) -> None:
    Process(job, {}).shell.wait()


def run_jobs(
    plan: Callable[[], list[Job]],
    failed: set[Path],
    start: Start,
    slots: int,
    watch: Callable[[list[Job], list[Job]], None],
) -> None:
    """Run all that can be run, the earliest first.

    Args:
        plan: gives the jobs. It is asked again whenever one ends, since later ones depend on it.
        failed: gains the log of each job that fails.
        watch: is shown the jobs that are running and those that are waiting, again and again.
    """
    running: dict[int, tuple[Job, Any]] = {}
    try:
        while True:
            taken = failed | {job.log for job, _ in running.values()}
            waiting = [job for job in plan() if job.log not in taken and not job.is_done]
            active = {job.log for job, _ in running.values()}
            ready = [j for j in waiting if all(x.is_done and x.log not in active for x in j.needs)]
            for slot, job in zip([x for x in range(slots) if x not in running], ready):
                running[slot] = job, start(job, slot)
                waiting.remove(job)
            if not running:
                return
            while not (ended := [slot for slot, (_, process) in running.items() if process.done()]):
                watch([job for job, _ in running.values()], waiting)
                time.sleep(0.2)
            for job, process in map(running.pop, ended):
                if isinstance(process, Process):
                    process.cancel()
                if not job.is_done:
                    failed.add(job.log)
                    print(f"A job failed; its log is {job.log}", flush=True)
    finally:
        for _, process in running.values():
            process.cancel()
