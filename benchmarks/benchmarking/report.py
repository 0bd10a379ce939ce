"""Speeds and their ratios, as a table and as JSON."""

import os
import platform
from importlib.metadata import version
from statistics import median
from typing import Any

from benchmarking.rows import Row, Settings
from benchmarking.turns import Figures
from fairseq_syntax.analysis.report.tables import format_table, to_json

Result = dict[str, Any]

_PAIRED_COLUMNS = {  # A figure, with its heading and format.
    "sentences_per_second": ("sentences/s", ".1f"),
    "peak_mib": ("peak MiB", ".0f"),
    "gpu_peak_mib": ("GPU MiB", ".0f"),
    "bleu": ("BLEU", ".1f"),
}
_ALLOCATOR_VARIABLES = ("MALLOC_", "LD_PRELOAD", "GLIBC_TUNABLES", "PYTORCH_")


def compare(row: Row, ours: Figures, peer: Figures) -> Result:
    """Each repeat gives a ratio of two passes that ran close together. Above 1, ours is faster."""
    ratios = [theirs / own for own, theirs in zip(ours["seconds"], peer["seconds"])]
    return {
        "row": row.name,
        "ratio": {"median": median(ratios), "min": min(ratios), "max": max(ratios)},
        "ours": {"name": row.ours.name, "sentences_per_second": _speed(ours)} | ours,
        "peer": {"name": row.peer.name, "sentences_per_second": _speed(peer)} | peer,
    }


def _speed(side: Figures) -> float:
    return side["sentences"] / median(side["seconds"])


def as_json(results: list[Result], skipped: dict[str, str], settings: Settings) -> str:
    machine = {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "torch": version("torch"),
        "allocator": {k: v for k, v in os.environ.items() if k.startswith(_ALLOCATOR_VARIABLES)},
    }
    return to_json({"settings": settings, "machine": machine, "rows": results, "skipped": skipped})


def as_table(results: list[Result]) -> str:
    keys = [key for key in _PAIRED_COLUMNS if any(key in result["ours"] for result in results)]
    headers = ["row: ours/peer", "ratio", "spread", *(_PAIRED_COLUMNS[key][0] for key in keys)]
    lines = [
        [
            result["row"],
            result["ratio"]["median"],
            "{min:.2f}–{max:.2f}".format(**result["ratio"]),
            *(_pair(result, key) for key in keys),
        ]
        for result in results
    ]
    notes = [note for result in results for note in _notes(result)]
    return "\n".join([format_table(headers, lines, text_columns=1), *notes])


def _pair(result: Result, key: str) -> str | None:
    if key not in result["ours"]:
        return None
    return " / ".join(format(result[s][key], _PAIRED_COLUMNS[key][1]) for s in ("ours", "peer"))


def _notes(result: Result) -> list[str]:
    row, ours, peer = result["row"], result["ours"], result["peer"]
    notes = [
        f"{row}: {side['at_cap']:.1%} of {side['name']}'s outputs reach the length cap"
        for side in (ours, peer)
        if side.get("at_cap")
    ]
    if "cache_fill_seconds" in ours.keys() - peer.keys():
        notes.append(
            f"{row}: left out is the one fill of the cache, {ours['cache_fill_seconds']:.1f} s for "
            f"{ours['sentences']} sentences; opening it takes {ours['cache_open_seconds']:.1f} s"
        )
    return notes
