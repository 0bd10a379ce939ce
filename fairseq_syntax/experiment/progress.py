"""Says how far an experiment has come, and how long the rest will take."""

import re
import time
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from fairseq_syntax.experiment.jobs import Job

_PAUSE = 30  # Seconds between two reports. The pause grows to a twentieth of the time so far.


class Progress:
    """A job is expected to be as fast as the others of the same command have been."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.began = self.shown = time.monotonic()
        self.first_seen: dict[Path, tuple[Job, float, float]] = {}  # With the time and its share.
        self.last_seen: dict[Path, float] = {}

    def __call__(self, running: list[Job], waiting: list[Job]) -> None:
        now = time.monotonic()
        for job in running:
            if job.log not in self.first_seen:
                self.first_seen[job.log] = job, now, _share(job)
            self.last_seen[job.log] = now
        if now - self.shown < max(_PAUSE, (now - self.began) / 20):
            return
        self.shown = now
        state = ", ".join(
            f"{x.log} ({_share(x):.0%})" if x.updates else str(x.log) for x in running
        )
        left = self.seconds_left(running + waiting)
        estimate = f"about {tqdm.format_interval(left)} left" if left else "no estimate yet"
        clock = tqdm.format_interval(now - self.began)
        print(f"[{clock}, {estimate}] {len(waiting)} jobs wait; running {state}", flush=True)

    def seconds_left(self, jobs: list[Job]) -> float | None:
        """None while there is training to do, and none has been timed."""
        times: dict[str, list[float]] = {}
        for log, (job, began, share) in self.first_seen.items():
            if (gained := _share(job) - share) > 0:
                times.setdefault(job.command[0], []).append((self.last_seen[log] - began) / gained)
        if any(job.updates and job.command[0] not in times for job in jobs):
            return None
        work = sum((1 - _share(job)) * fmean(times.get(job.command[0], [0])) for job in jobs)
        return work / min(self.slots, len(jobs))


def _share(job: Job) -> float:
    """How much of the job is done, from 0 to 1."""
    if job.is_done or not job.updates:
        return float(job.is_done)
    counts = re.findall(r"num_updates[= ](\d+)", job.read_log())
    return min(int(counts[-1]) / job.updates, 1) if counts else 0
