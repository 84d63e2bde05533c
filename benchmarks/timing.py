"""Timing, with each contender in a process of its own so that its peak memory is its own."""

import multiprocessing
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

THREADS = 2


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    answer: Any


def measure(work: Callable[[], Any], repeats: int, warm_up: Callable[[], Any] | None = None) -> Timing:
    """The median time. Imports and compiling are left to `warm_up`, which is `work` itself by default."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, work, repeats, warm_up or work).result()


def _measure_here(work: Callable[[], Any], repeats: int, warm_up: Callable[[], Any]) -> Timing:
    warm_up()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - started)
    # `ru_maxrss` would count the parent's memory too.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return Timing(statistics.median(seconds), int(status["VmHWM"].split()[0]) / 1024, answer)


def command_seconds(*arguments: object, repeats: int) -> float:
    """The median wall time of the `segeval` command, from the interpreter's start to its exit."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "segeval_dist", *map(str, arguments)], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def machine() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].partition(":")[2].strip() if names else platform.machine()
    return f"{processor}, {THREADS} threads, Python {platform.python_version()}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
