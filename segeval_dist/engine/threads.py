"""Waiting on several things at once."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from segeval_dist.layers.stores.s3 import dropping_requests

POLL_SECONDS = 1.0


def map_on_threads[Item, Answer](
    work: Callable[[Item], Answer],
    items: Sequence[Item],
    at_once: Callable[[], int],
    on_failure: Callable[[], None] = lambda: None,
) -> list[Answer]:
    """The first failure ends it. `at_once` may change meanwhile."""
    # GDAL and PROJ take longer to set up a new thread than to read a small image.
    if len(items) <= 1:
        return list(map(work, items))
    futures, running = list[Future[Answer]](), set[Future[Answer]]()
    with ThreadPoolExecutor(len(items)) as pool, dropping_requests():
        try:
            while running or len(futures) < len(items):
                for item in items[len(futures) : len(futures) + max(at_once() - len(running), 0)]:
                    futures.append(pool.submit(work, item))
                    running.add(futures[-1])
                done, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
                for future in done:
                    future.result()
        except BaseException:
            on_failure()
            raise
    return [future.result() for future in futures]


def map_while_waiting[Item, Answer](
    work: Callable[[Item], Answer], items: Sequence[Item], threads: int
) -> list[Answer]:
    """On threads from when the work proves to be mostly waiting. Work that holds the GIL is slower on several."""
    answers: list[Answer] = []
    started, computed = time.perf_counter(), time.thread_time()
    for item in items:
        answers.append(work(item))
        if time.perf_counter() - started > 2 * (time.thread_time() - computed):
            break
    return answers + map_on_threads(work, items[len(answers) :], lambda: threads)
