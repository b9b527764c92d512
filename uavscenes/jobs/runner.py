"""Runs a function over many items, on all cores or on a cluster, with progress."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import Any

from tqdm import tqdm

from ..errors import UAVScenesError, UsageError
from .outcomes import Outcome, attempt

Scheduler = Any
"""A Dask scheduler's address or a `distributed.Client`; None for this machine's cores."""

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class _Bar(tqdm):  # type: ignore[type-arg]
    _lock = threading.RLock()  # tqdm's own works across processes, and starts one to look after it


def available_cores() -> int:
    return os.process_cpu_count() or 1


def progress_bar(total: int, label: str, unit: str, shown: bool, delay: float = 0, items: Any = None) -> Any:
    pause = 0.1 if sys.stderr and sys.stderr.isatty() else 5  # spare log files
    hidden = not (shown and total)
    return _Bar(items, label, total, unit=unit, unit_scale=unit == "B", disable=hidden, mininterval=pause, delay=delay)


def run[T, R](
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    label: str,
    unit: str = "frame",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = True,
    delay: float = 0,
    then: Callable[[R], object] | None = None,
) -> tuple[list[R], list[UAVScenesError]]:
    """The results, in order, of the items that worked, and the errors of those with bad input.

    Bad input costs only its own item. Anything else, such as a full disk or Ctrl-C, stops the run.
    Workers are threads: the compiled loops, the codecs and file access all release the GIL, and a
    killed job leaves no process behind. Progress shows after `delay` seconds.

    With `then`, results are not kept, but handed to it here, one at a time and in order. With a `scheduler`,
    `work` runs as a copy in other processes, and may run twice for an item whose worker died.
    """
    if workers is not None and workers < 0:
        raise UsageError(f"workers must not be negative; got {workers}")
    results: list[R] = []
    errors: list[UAVScenesError] = []

    def take(outcome: Outcome[R]) -> None:
        if outcome.error is None:
            (then or results.append)(outcome.result)
        else:
            errors.append(outcome.error)
        bar.update()

    with progress_bar(len(items), label, unit, progress, delay) as bar:
        workers = min(available_cores() if workers is None else workers, len(items))
        if scheduler is not None:
            from .cluster import on_cluster

            on_cluster(scheduler, work, items, take)
        elif workers > 1:
            _on_threads(work, items, take, workers, 4 * workers if then else len(items))
        else:
            for item in items:
                take(attempt(work, item))
    return results, errors


def run_all[T, R](work: Callable[[T], R], items: Sequence[T], **options: Any) -> list[R]:
    """As `run`, for work that is of no use unless every item succeeds."""
    results, errors = run(work, items, **options)
    if errors:
        raise errors[0]
    return results


def pause(seconds: float = 0) -> None:
    """For work that takes long: waits, and abandons the item at once if the run is being stopped."""
    if (_stop.get() or threading.Event()).wait(seconds):
        raise CancelledError


def _on_threads[T, R](
    work: Callable[[T], R], items: Sequence[T], take: Callable[[Outcome[R]], None], workers: int, lead: int
) -> None:
    """No item starts more than `lead` ahead of the first that is not yet taken, which bounds the memory."""
    pending, turn, stop = enumerate(items), threading.Condition(), threading.Event()
    finished: dict[int, Outcome[R]] = {}
    started = taken = 0

    def may_start() -> bool:
        return stop.is_set() or started <= taken + lead

    def drain() -> None:
        nonlocal started, taken
        _stop.set(stop)
        while True:
            with turn:
                turn.wait_for(may_start)
                if stop.is_set() or (next_up := next(pending, None)) is None:
                    return
                started += 1
            outcome = attempt(work, next_up[1])
            with turn:
                finished[next_up[0]] = outcome
                while taken in finished:
                    take(finished.pop(taken))
                    taken += 1
                turn.notify_all()

    with ThreadPoolExecutor(workers) as pool:
        try:
            done, _ = wait(
                [pool.submit(copy_context().run, drain) for _ in range(workers)], return_when=FIRST_EXCEPTION
            )
        finally:
            stop.set()
            with turn:
                turn.notify_all()
    for future in done:
        future.result()
