"""Timing, and the rows of the report."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

REPOSITORY = Path(__file__).parents[1]


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    ratio: str
    target: str
    met: bool


def ratio_row(work: str, baseline: float, ours: float, target: float | None = None) -> Row:
    """From two times in seconds."""
    ratio = baseline / ours
    return Row(
        work,
        duration(baseline),
        duration(ours),
        f"{ratio:.2f}x",
        f"{target}x" if target else "",
        ratio >= (target or 0),
    )


def limit_row(work: str, ours: float, limit: float, unit: str) -> Row:
    return Row(work, "", f"{ours:.3g} {unit}", "", f"< {limit:g} {unit}", ours < limit)


@contextmanager
def one_core() -> Iterator[None]:
    """Pins this process and its children, where the system allows it."""
    process = psutil.Process()
    if not hasattr(process, "cpu_affinity"):
        yield
        return
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[-1:])
    try:
        yield
    finally:
        process.cpu_affinity(cores)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(*works: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each one's median time. They take turns, so that a busy machine slows them alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def python(*arguments: object) -> float:
    """The seconds that a whole Python process takes."""
    if hasattr(os, "sync"):
        os.sync()  # or it would pay for the last one's writes
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True, cwd=REPOSITORY))


def peak_megabytes(*arguments: object) -> float:
    """The most resident memory that a Python process was seen to hold."""
    peak = 0
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=REPOSITORY) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e6


def duration(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"
