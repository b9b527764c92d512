"""Runs a function over many items, on all cores, with progress."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from tqdm import tqdm

from ..errors import UAVScenesError, UsageError

T = TypeVar("T")
R = TypeVar("R")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def progress_bar(total: int, label: str, unit: str, shown: bool, delay: float = 0, items: Any = None) -> Any:
    pause = 0.1 if sys.stderr and sys.stderr.isatty() else 5  # spare log files
    return tqdm(items, label, total, unit=unit, disable=not (shown and total), mininterval=pause, delay=delay)


def run(
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    label: str,
    unit: str = "frame",
    workers: int | None = None,
    progress: bool = True,
    delay: float = 0,
) -> tuple[list[R], list[UAVScenesError]]:
    """The results, in order, of the items that worked, and the errors of those with bad input.

    Bad input costs only its own item. Anything else, such as a full disk or Ctrl-C, stops the run.
    Workers are threads: the compiled loops, the codecs and file access all release the GIL, and a
    killed job leaves no process behind. Progress shows after `delay` seconds.
    """
    if workers is not None and workers < 0:
        raise UsageError(f"workers must not be negative; got {workers}")
    workers = min(available_cores() if workers is None else workers, len(items)) or 1
    results: dict[int, R] = {}
    errors: dict[int, UAVScenesError] = {}
    pending, lock, stop = enumerate(items), threading.Lock(), threading.Event()

    def drain() -> None:
        while not stop.is_set():
            with lock:
                taken = next(pending, None)
            if taken is None:
                return
            try:
                results[taken[0]] = work(taken[1])
            except UAVScenesError as error:
                # Only the message is kept, because a traceback holds the frame's arrays.
                errors[taken[0]] = type(error)(*error.args)
            with lock:
                bar.update()

    bar = progress_bar(len(items), label, unit, progress, delay)
    with bar, ThreadPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(drain) for _ in range(workers)]
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()
    for future in futures:
        future.result()
    return [results[key] for key in sorted(results)], [errors[key] for key in sorted(errors)]


def run_all(work: Callable[[T], R], items: Sequence[T], **options: Any) -> list[R]:
    """As `run`, for work that is of no use unless every item succeeds."""
    results, errors = run(work, items, **options)
    if errors:
        raise errors[0]
    return results
