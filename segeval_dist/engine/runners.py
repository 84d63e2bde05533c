"""Where tasks run: on a Dask cluster, or right here for a job that is done before a cluster could start."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

from segeval_dist.errors import InputError

# About as many stored values as are tallied in the time that a local cluster takes to start.
INLINE_VALUES = 64_000_000


class Tasks(Protocol):
    """A future may be given as a part of a later task."""

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        """A task that shrinks its parts, and so goes before any read."""

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = ...) -> Any:
        """A task that reads pixels. It waits here while too many are in flight."""

    def result(self, future: Any) -> Any: ...


class Runner(Protocol):
    threads: int

    def tasks(self) -> AbstractContextManager[Tasks]: ...

    def stop(self) -> None:
        """Make every thread that waits for a task give up."""


# For whoever must stop the workers before tidying up after them.
Start = Callable[[], AbstractContextManager[Runner]]


class Inline:
    """Runs each task as it is submitted, so a future is just its value."""

    threads = 1

    def tasks(self) -> AbstractContextManager[Tasks]:
        return nullcontext(self)

    def stop(self) -> None:
        pass

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        return function(*parts)

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = lambda: None) -> Any:
        value = function(*parts)
        done()
        return value

    def result(self, future: Any) -> Any:
        return future


class Threads(Inline):
    """Reads run on a pool, and the tasks that shrink them in the caller's thread."""

    def __init__(self, pool: ThreadPoolExecutor, threads: int) -> None:
        self._pool, self.threads = pool, threads

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        return function(*map(self.result, parts))

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = lambda: None) -> Any:
        return self._pool.submit(super().submit_read, function, *map(self.result, parts), done=done)

    def result(self, future: Any) -> Any:
        return future.result() if isinstance(future, Future) else future


@contextmanager
def threads_runner() -> Iterator[Runner]:
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pool = ThreadPoolExecutor(threads)
    try:
        yield Threads(pool, threads)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def open_runner(values: int | None, workers: int | None, client: Any) -> Iterator[Runner]:
    """`values` is the size of the job. Without it, there is always a cluster."""
    check_workers(workers, client)
    if client is None and values is not None and values <= INLINE_VALUES:
        yield Inline()
        return
    from segeval_dist.engine.cluster import connect

    with connect(workers, client) as cluster:
        yield cluster


def check_workers(workers: int | None, client: Any) -> None:
    if workers is not None and (client is not None or workers < 1):
        raise InputError("`workers` is a number of local cores, at least 1, and does not go with a scheduler.")


def run_each(runner: Runner, reads: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """The results of independent tasks, in order."""
    with runner.tasks() as tasks:
        running: deque[Any] = deque()
        for read in reads:
            running.append(tasks.submit_read(read))
            if len(running) > 8 * runner.threads:
                yield tasks.result(running.popleft())
        while running:
            yield tasks.result(running.popleft())
