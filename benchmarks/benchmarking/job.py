"""The work that one process is timed on."""

import resource
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import fairseq_syntax
from benchmarking.rows import Settings
from fairseq_syntax.errors import InputError

Batches = list[list[int]]  # Each is the indices of its sentences.


class Job(ABC):
    """Building it is start-up. `scratch` is a folder that it shares with the jobs of its group."""

    def __init__(self, settings: Settings, scratch: Path, model: str | None) -> None:
        self.settings, self.scratch, self.model_name = settings, scratch, model
        self.on_gpu = settings.device == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            raise InputError("--device cuda: torch finds no GPU")
        self.details: dict[str, Any] = {}
        fairseq_syntax.register()

    @abstractmethod
    def choose_batches(self) -> Batches:
        """The batches for the whole group, from the shortest sentences to the longest."""

    @abstractmethod
    def run(self, batches: Batches) -> None:
        """What is timed."""

    def warm_up(self, batches: Batches) -> None:
        self.run(batches[-1:])

    def time_pass(self, batches: Batches) -> float:
        return self.seconds(lambda: self.run(batches))

    def seconds(self, action: Callable[[], object]) -> float:
        wait = torch.cuda.synchronize if self.on_gpu else lambda: None
        wait()
        start = time.perf_counter()
        action()
        wait()
        return time.perf_counter() - start

    def describe(self) -> dict[str, Any]:
        """All figures but the times, once the passes are over."""
        processes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        peak = max(resource.getrusage(who).ru_maxrss for who in processes)
        figures = {"peak_mib": peak / (2**20 if sys.platform == "darwin" else 2**10)}
        if self.on_gpu:
            figures["gpu_peak_mib"] = torch.cuda.max_memory_allocated() / 2**20
            figures["gpu"] = torch.cuda.get_device_name()
        return figures | self.details


class ModelJob(Job):
    """A job on the batches of one split."""

    task: Any
    dataset: Any

    def spread_batches(self, count: int) -> Batches:
        """Of fairseq's batches in order of length, the middle one of each of `count` equal runs."""
        batches = self.task.get_batch_iterator(
            self.dataset, max_sentences=self.settings.batch_size, seed=1
        ).frozen_batches
        count = min(count, len(batches))
        return [batches[(2 * i + 1) * len(batches) // (2 * count)].tolist() for i in range(count)]

    def collate(self, batch: list[int]) -> dict[str, Any]:
        return self.dataset.collater([self.dataset[index] for index in batch])
