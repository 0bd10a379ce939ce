"""An ordered map over worker processes which, unlike joblib's, never reads far ahead."""

import gc
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_function: Callable[[Any], Any]


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Like `map`. Each worker is sent `function` once, so it may hold a large vocabulary."""
    if workers == 1:
        yield from (_without_collecting(function, item) for item in items)
        return
    with ProcessPoolExecutor(workers, initializer=_remember, initargs=(function,)) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(_call, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def _remember(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Once its parent is killed, a worker would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(item: Any) -> Any:
    return _without_collecting(_function, item)


def _without_collecting(function: Callable[[Item], Result], item: Item) -> Result:
    """Trees have many nodes and no cycles: searching them for garbage only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return function(item)
    finally:
        if was_enabled:
            gc.enable()
