"""Runners that need no cluster. On one machine they take less time and memory than Dask does."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Self

from segeval_dist.engine.machine import this_machine
from segeval_dist.errors import ClusterLost

READS_PER_THREAD = 4


class Inline:
    """Runs each task as it is submitted, so a future is just its value."""

    threads = 1
    thread_bytes: int | None = None

    @property
    def reads_ahead(self) -> int:
        return READS_PER_THREAD * self.threads

    def tasks(self) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def stop(self) -> None:
        pass

    def submit(self, function: Callable[..., Any], *parts: Any) -> Any:
        return function(*parts)

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = lambda: None) -> Any:
        value = function(*parts)
        done()
        return value

    def is_done(self, future: Any) -> bool:
        return not isinstance(future, Future) or future.done()

    def result(self, future: Any) -> Any:
        return future


class Threads(Inline):
    """Reads run on a pool. A task that shrinks them runs on the thread that made its last part.

    Each set of tasks has an instance of its own, and its first failure ends it.
    """

    def __init__(self, pool: ThreadPoolExecutor, threads: int, room: threading.Semaphore) -> None:
        self._pool, self.threads, self._room = pool, threads, room
        self._failure: Future[None] = Future()
        self._sets: set[Threads] = set()

    @contextmanager
    def tasks(self) -> Iterator[Self]:
        self._sets.add(own := type(self)(self._pool, self.threads, self._room))
        try:
            self._raise_failure()
            yield own
        finally:
            self._sets.remove(own)
            own.stop()

    def stop(self) -> None:
        self._fail(ClusterLost("The run was stopped."))
        for own in self._sets.copy():
            own.stop()

    def submit(self, function: Callable[..., Any], *parts: Any) -> Future[Any]:
        future: Future[Any] = Future()
        held, waiting = list(parts), [part for part in parts if isinstance(part, Future)]

        def proceed(_: object = None) -> None:
            if waiting:
                waiting.pop().add_done_callback(proceed)
            else:
                self._run(future, function, held)

        proceed()
        return future

    def submit_read(self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = lambda: None) -> Any:
        self._room.acquire()
        future: Future[Any] = Future()
        future.add_done_callback(lambda _: done())
        self._pool.submit(self._run, future, function, list(parts)).add_done_callback(lambda _: self._room.release())
        self._raise_failure()
        return future

    def result(self, future: Any) -> Any:
        if not isinstance(future, Future):
            return future
        wait([future, self._failure], return_when=FIRST_COMPLETED)
        self._raise_failure()
        return future.result()

    def _run(self, future: Future[Any], function: Callable[..., Any], parts: list[Any]) -> None:
        try:
            self._raise_failure()
            value = function(*map(self.result, parts))
        except BaseException as error:
            self._fail(error)
        else:
            # Their callbacks lead back to this list, and would keep them alive.
            parts.clear()
            future.set_result(value)

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self._failure.set_exception(error)

    def _raise_failure(self) -> None:
        if self._failure.done():
            self._failure.result()


@contextmanager
def threads_runner(threads: int | None = None) -> Iterator[Threads]:
    machine = this_machine()
    with ThreadPoolExecutor(threads := machine.threads(threads)) as pool:
        runner = Threads(pool, threads, threading.Semaphore(READS_PER_THREAD * threads))
        runner.thread_bytes = machine.thread_bytes(threads)
        try:
            yield runner
        finally:
            runner.stop()
