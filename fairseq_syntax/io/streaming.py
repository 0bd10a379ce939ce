"""Takes records from a pipe in batches, without waiting for any that have yet to be written."""

import threading
from collections.abc import Iterable, Iterator
from queue import Empty, Queue
from typing import Any, TypeVar

Record = TypeVar("Record")

_PATIENCE = 0.05  # Seconds. A writer that has more to give does so sooner than this.
_END = object()


def as_they_come(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    """Up to `size` at a time. An error in reading is raised after the records before it."""
    waiting: Queue[Any] = Queue(size)

    def read() -> None:
        try:
            for record in records:
                waiting.put(record)
            waiting.put(_END)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[Record] = []
    while True:
        try:
            item = waiting.get(timeout=_PATIENCE if batch else None)
        except Empty:
            item = None
        is_over = item is _END or isinstance(item, Exception)
        if item is not None and not is_over:
            batch.append(item)
        if batch and (item is None or is_over or len(batch) == size):
            yield batch
            batch = []
        if isinstance(item, Exception):
            raise item
        if is_over:
            return
