"""A Dask cluster, local or the user's, with a bound on the reads in flight."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

from segeval_dist.engine.envelope import sealed
from segeval_dist.engine.local import READS_PER_THREAD
from segeval_dist.engine.machine import this_machine
from segeval_dist.engine.pace import Pace
from segeval_dist.engine.threads import POLL_SECONDS
from segeval_dist.errors import ClusterLost, InputError, RunError, SegevalError

CONNECT_SECONDS = 15
NO_WORKER_SECONDS = 120
# For a scheduler that is connected, but does not answer.
SILENT_SECONDS = 60
CLOSE_SECONDS = 2
_LOST = "The Dask scheduler was lost. Check it, then run again."

_LOCAL_SETTINGS = {
    # Sampling stacks takes the GIL from the threads that compute.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


# Tasks for a cluster in this process. Only their keys are sent, so a caller's arrays are never copied.
_waiting: dict[str, Callable[..., Any]] = {}


def _run_waiting(key: str, *parts: Any) -> Any:
    return _waiting[key](*parts)


def _run_plainly(function: Callable[..., Any], *parts: Any) -> Any:
    """Dask sends an error back with its causes, and GDAL's cannot be unpickled. Our messages need none."""
    try:
        return function(*parts)
    except SegevalError as error:
        error.__cause__ = error.__context__ = None
        raise


class Cluster:
    def __init__(self, client: Client, shares_memory: bool) -> None:
        self.client, self.shares_memory = client, shares_memory
        self.threads = self._count_threads()
        self._reads, self._pace = 0, Pace()
        self._changed = threading.Condition()
        self._checked = self._had_workers = time.monotonic()
        self._stopped = False
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
        self.thread_bytes = this_machine().thread_bytes(self.threads) if shares_memory else min(shares, default=None)

    @property
    def reads_ahead(self) -> int:
        """Enough to keep the threads busy, and to show a cluster that can grow how much work is waiting."""
        with self._changed:
            return max(READS_PER_THREAD * max(self.threads, 1), 0 if self.shares_memory else self._pace.reads_ahead)

    @contextmanager
    def tasks(self) -> Iterator[ClusterTasks]:
        tasks = ClusterTasks(self)
        try:
            yield tasks
        except ImportError as error:
            if error.name != "segeval_dist":
                raise
            raise ClusterLost(str(error)) from None
        except KilledWorker:
            raise RunError("A task killed its workers, most often for lack of memory. Try a smaller --block.") from None
        except CancelledError, CommClosedError, ClosedClientError:
            raise ClusterLost(_LOST) from None
        finally:
            tasks.release()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def wait_until(self, ready: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                done = self._changed.wait_for(lambda: self._stopped or ready(), POLL_SECONDS)
            if self._stopped:
                raise ClusterLost("The run was stopped.")
            self._watch_workers()
            if done:
                return

    def take_read(self) -> bool:
        """Claim a place for one more read, if there is one. For use inside `wait_until`."""
        free = self._reads < self.reads_ahead
        self._reads += free
        return free

    def announce(self, reads_done: int) -> None:
        with self._changed:
            self._reads -= reads_done
            if reads_done:
                self._pace.note_end(time.monotonic())
            self._changed.notify_all()

    def _watch_workers(self) -> None:
        """Follow workers that join and leave. With none, a future would wait for ever."""
        now = time.monotonic()
        if now - self._checked < POLL_SECONDS:
            return
        self._checked, self.threads = now, self._count_threads()
        if self.threads:
            self._had_workers = now
        elif now - self._had_workers > NO_WORKER_SECONDS:
            raise ClusterLost(
                f"The Dask cluster has had no workers for {NO_WORKER_SECONDS} s. Start one, then run again."
            )

    def _count_threads(self) -> int:
        with suppress(OSError, CancelledError):
            if self.client.status == "running":
                return int(sum(self.client.nthreads(callback_timeout=SILENT_SECONDS).values()))
        raise ClusterLost(_LOST)


class ClusterTasks:
    """The tasks of one image. The first failure among them ends the wait for any other."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._futures: WeakSet[Future[Any]] = WeakSet()
        self._failed: Future[Any] | None = None

    def submit(self, function: Callable[..., Any], *parts: Any) -> Future[Any]:
        return self._submit(function, parts, None)

    def submit_read(
        self, function: Callable[..., Any], *parts: Any, done: Callable[[], None] = lambda: None
    ) -> Future[Any]:
        self._wait_until(self._cluster.take_read)
        return self._submit(function, parts, done)

    def is_done(self, future: Future[Any]) -> bool:
        return bool(future.done())

    def result(self, future: Future[Any]) -> Any:
        while True:
            self._wait_until(future.done)
            # Its worker may die before the value is fetched, and there may be no other.
            with suppress(TimeoutError):
                return future.result(None if future.status == "error" else SILENT_SECONDS)

    def release(self) -> None:
        for future in list(self._futures):
            future.release()

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        self._cluster.wait_until(lambda: self._failed is not None or ready())
        if self._failed is not None:
            self._failed.result()

    def _submit(
        self, function: Callable[..., Any], parts: tuple[Any, ...], read_done: Callable[[], None] | None
    ) -> Future[Any]:
        def on_done(future: Future[Any]) -> None:
            _waiting.pop(key, None)
            if future.status == "error":
                self._failed = self._failed or future
            elif read_done and future.status == "finished":
                read_done()
            self._cluster.announce(reads_done=int(read_done is not None))

        # A key of its own, or Dask would serve an earlier result for a file that has changed since.
        key = f"{getattr(function, 'func', function).__name__}-{uuid.uuid4().hex}"
        if self._cluster.shares_memory:
            _waiting[key], function = function, partial(_run_waiting, key)
        function = partial(_run_plainly, function)
        function = function if self._cluster.shares_memory else sealed(function)
        future: Future[Any] = self._cluster.client.submit(function, *parts, key=key, priority=int(read_done is None))
        self._futures.add(future)
        future.add_done_callback(on_done)
        return future


@contextmanager
def connect(workers: int | None = None, client: Client | str | None = None) -> Iterator[Cluster]:
    """The user's client, the scheduler at an address, or else a cluster in this process."""
    with ExitStack() as stack:
        is_local = client is None
        if client is None:
            client = stack.enter_context(_local_client(this_machine().threads(workers)))
        elif isinstance(client, str):
            client = stack.enter_context(_remote_client(client))
        assert isinstance(client, Client)
        cluster = Cluster(client, shares_memory=is_local)
        stack.callback(cluster.stop)
        yield cluster


@contextmanager
def _local_client(threads: int) -> Iterator[Client]:
    with dask.config.set(_LOCAL_SETTINGS):
        local = LocalCluster(
            n_workers=1,
            threads_per_worker=threads,
            processes=False,
            # Left to itself, Dask listens on every interface and looks up the machine's public address.
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # The worker shares this process, so it must not pause for memory that the caller holds.
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    with local, Client(local, set_as_default=False) as client:
        yield client


@contextmanager
def _remote_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
    except ValueError as error:
        raise InputError(f"{address} is not a scheduler's address ({error}). Write it as tcp://host:8786.") from None
    except TypeError:
        raise InputError(f"{address} needs a certificate. Name it in the Dask settings, under DASK_CONFIG.") from None
    except OSError:
        raise RunError(f"No Dask scheduler answers at {address}. Check the address and the scheduler.") from None
    # A lost scheduler is reported by our own message, without Dask's tracebacks.
    with silence_logging_cmgr(logging.CRITICAL):
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(CLOSE_SECONDS)
