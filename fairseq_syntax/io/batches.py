"""Batches of sentences that are alike in length, so that they have little padding."""

from collections.abc import Callable, Iterable, Iterator


def batch_by_length(
    indices: Iterable[int], length: Callable[[int], int], budget: int, shortest: int = 1
) -> Iterator[list[int]]:
    """Longest first. A batch has one sentence, or at most `budget` items when it is padded.

    A sentence costs at least as much as one of the length `shortest`.
    """
    order, start = sorted(indices, key=length, reverse=True), 0
    while start < len(order):
        count = max(budget // max(length(order[start]), shortest), 1)
        yield order[start : start + count]
        start += count
