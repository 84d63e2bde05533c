"""Waiting on several things at once."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from segeval_dist.layers.stores.s3 import dropping_requests

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def map_on_threads(
    work: Callable[[Item], Answer], items: Sequence[Item], threads: int, on_failure: Callable[[], None] = lambda: None
) -> list[Answer]:
    """The first failure cancels the rest."""
    # GDAL and PROJ take longer to set up a new thread than to read a small image.
    if threads == 1 or len(items) <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool, dropping_requests():
        futures = [pool.submit(work, item) for item in items]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            on_failure()
            pool.shutdown(wait=False, cancel_futures=True)
            raise
    return [future.result() for future in futures]


def map_while_waiting(work: Callable[[Item], Answer], items: Sequence[Item], threads: int) -> list[Answer]:
    """On threads from when the work proves to be mostly waiting. Work that holds the GIL is slower on several."""
    answers: list[Answer] = []
    started, computed = time.perf_counter(), time.thread_time()
    for item in items:
        answers.append(work(item))
        if time.perf_counter() - started > 2 * (time.thread_time() - computed):
            break
    return answers + map_on_threads(work, items[len(answers) :], threads)
