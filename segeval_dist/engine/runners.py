"""Where tasks run: on a Dask cluster, or on this machine's threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from segeval_dist.engine.local import Inline, threads_runner
from segeval_dist.errors import InputError
from segeval_dist.layers.stores.s3 import dropping_requests

# Up to this many stored values, starting threads would take a share of the time that shows.
INLINE_VALUES = 16_000_000


class Tasks(Protocol):
    """A future may be given as a part of a later task."""

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        """A task that shrinks its parts, and so goes before any read."""

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = ...) -> Any:
        """A task that reads pixels. It waits here while too many are in flight."""

    def is_done(self, future: Any) -> bool: ...

    def result(self, future: Any) -> Any: ...


class Runner(Protocol):
    threads: int
    thread_bytes: int | None  # the least memory that a thread may count on, if that is known

    @property
    def reads_ahead(self) -> int:
        """How many reads it takes at once, running or waiting. This may change."""

    def tasks(self) -> AbstractContextManager[Tasks]: ...

    def stop(self) -> None:
        """Make every thread that waits for a task give up."""


# For whoever must stop the workers before tidying up after them.
Start = Callable[[], AbstractContextManager[Runner]]


@contextmanager
def open_runner(values: int | None, workers: int | None, client: Any) -> Iterator[Runner]:
    """`values` is the size of the job. Without it, there is always a cluster."""
    check_workers(workers, client)
    with _runner(None if client else values, workers, client) as runner, dropping_requests():
        yield runner


def _runner(values: int | None, workers: int | None, client: Any) -> AbstractContextManager[Runner]:
    if values is not None:
        return Inline().tasks() if values <= INLINE_VALUES else threads_runner(workers)
    from segeval_dist.engine.cluster import connect

    return connect(workers, client)


def check_workers(workers: int | None, client: Any) -> None:
    if workers is not None and (client is not None or workers < 1):
        raise InputError("`workers` is a number of local cores, at least 1, and does not go with a scheduler.")


def run_each(runner: Runner, reads: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """The results of independent tasks, in order."""
    with runner.tasks() as tasks:
        running: deque[Any] = deque()
        for read in reads:
            running.append(tasks.submit_read(read))
            # Only tasks that wait may pile up, and not their results.
            while len(running) > 8 * runner.threads and (
                tasks.is_done(running[0]) or len(running) > runner.reads_ahead
            ):
                yield tasks.result(running.popleft())
        while running:
            yield tasks.result(running.popleft())
