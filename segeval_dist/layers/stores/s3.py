"""A store on S3. Credentials and endpoint come from the usual AWS sources of the process that reads."""

import asyncio
import os
import posixpath
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

from segeval_dist.campaign.places import Access
from segeval_dist.errors import ClusterLost, InputError, RunError, SegevalError
from segeval_dist.layers.stores.store import Dated, Span, Store, Stored

CONNECTIONS = 64
ATTEMPTS = 3
# A request is given up after this long, plus a second for each 100 kB.
DEADLINE_SECONDS = 60
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired")


# The work of `soon`, and the requests.
_queued: set[Future[Any]] = set()
_pending: set[Future[Any]] = set()
# How often the credentials for each store have been found expired.
_renewals = Counter[Access]()


@contextmanager
def dropping_requests() -> Iterator[None]:
    """On Ctrl-C, so that no thread waits any longer for a store that hangs."""
    try:
        yield
    except KeyboardInterrupt:
        for future in (*_queued.copy(), *_pending.copy()):
            future.cancel()
        raise


@dataclass(frozen=True)
class S3Store(Store):
    access: Access
    is_remote: ClassVar[bool] = True

    def listing(self) -> list[Stored]:
        return self.starting_with("")

    def starting_with(self, start: str, **options: str) -> list[Stored]:
        skipped = len(self._locate("")[1])
        return [
            Stored(entry["Key"][skipped:], entry["Size"], entry["ETag"])
            for page in self._pages(start, **options)
            for entry in page.get("Contents", [])
        ]

    def files_starting(self, start: str) -> list[Stored]:
        return self.starting_with(start, Delimiter="/")

    def children(self) -> list[str]:
        skipped, names = len(self._locate("")[1]), set()
        for page in self._pages("", Delimiter="/"):
            names |= {entry["Key"][skipped:] for entry in page.get("Contents", [])}
            names |= {entry["Prefix"][skipped:-1] for entry in page.get("CommonPrefixes", [])}
        return sorted(names - {""})

    def find(self, key: str) -> Stored | None:
        bucket, name = self._locate(key)
        # A listing, unlike a HEAD request, tells a missing file from a missing bucket. The name itself sorts first.
        page = self._run(partial(self._call, "list_objects_v2", Bucket=bucket, Prefix=name, MaxKeys=1))
        return next((Stored(key, e["Size"], e["ETag"]) for e in page.get("Contents", []) if e["Key"] == name), None)

    def _pages(self, start: str, **options: str) -> Iterator[dict[str, Any]]:
        bucket, prefix = self._locate(start)
        while True:
            page = self._run(partial(self._call, "list_objects_v2", Bucket=bucket, Prefix=prefix, **options))
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        async def fetch(key: str) -> bytes | None:
            try:
                return await self._get(key, 0)
            except FileNotFoundError:
                return None

        return self._run_each(fetch, keys)

    def request(self, span: Span, stack: ExitStack) -> Callable[[], bytes]:
        return self._start(partial(self._get_span, span), stack)

    def soon[Answer](self, work: Callable[[], Answer]) -> Callable[[], Answer]:
        _queued.add(future := _waiters().submit(work))
        future.add_done_callback(_queued.discard)
        # Work that has no thread yet is done by the one that needs it, as all of them may be waiting likewise.
        return cache(lambda: work() if not future.cancelled() and future.cancel() else future.result())

    def create(self) -> None:
        pass

    def write(self, contents: Mapping[str, bytes]) -> None:
        self._run_each(lambda key: self._call_on("put_object", key, Body=contents[key]), contents)

    def touch(self, keys: Sequence[str]) -> None:
        pass

    def dated(self) -> list[Dated]:
        skipped = len(self._locate("")[1])
        entries = (entry for page in self._pages("") for entry in page.get("Contents", []))
        return [Dated(entry["Key"][skipped:], entry["Size"], entry["LastModified"].timestamp()) for entry in entries]

    def remove(self, keys: Sequence[str]) -> None:
        self._run_each(partial(self._call_on, "delete_object"), keys)

    async def _get_span(self, span: Span) -> bytes:
        from s3fs.utils import FileExpired

        file, size = span.file, span.stop - span.start
        part = {} if size == file.size else {"Range": f"bytes={span.start}-{span.stop - 1}"}
        try:
            content = await self._get(file.key, size, IfMatch=file.version, **part)
        except OSError as error:
            if isinstance(error, FileNotFoundError | FileExpired) or _code(error) == "PreconditionFailed":
                raise self.changed(file.key) from None
            raise
        if len(content) != size:
            raise RunError(f"{self.root}/{file.key}: the store sent {len(content)} bytes of {size}. Run again.")
        return content

    async def _get(self, key: str, size: int, **options: str) -> bytes:
        attempt = 0
        async with asyncio.timeout(DEADLINE_SECONDS + size / 100_000):
            while True:
                body = await self._body(key, options)
                try:
                    return bytes(await body.read())
                except Exception:
                    # s3fs repeats a request, but not the reading of its body.
                    if (attempt := attempt + 1) == ATTEMPTS:
                        raise
                finally:
                    body.close()

    async def _body(self, key: str, options: dict[str, str]) -> Any:
        try:
            return (await self._call_on("get_object", key, **options))["Body"]
        except OSError as error:
            if _code(error) != "InvalidObjectState":
                raise
            raise InputError(
                f"{self.root}/{key}: this object is archived, as in Glacier, and cannot be read. Restore the layer's "
                "objects, then run again."
            ) from None

    async def _call_on(self, method: str, key: str, **arguments: Any) -> Any:
        bucket, name = self._locate(key)
        return await self._call(method, Bucket=bucket, Key=name, **arguments)

    async def _call(self, method: str, **arguments: Any) -> Any:
        for _ in range(ATTEMPTS - 1):
            renewals = _renewals[self.access]
            try:
                return await self._call_once(method, arguments)
            except OSError as error:
                if _code(error) not in _EXPIRED:
                    raise
            # Of the many requests that fail together, only the first has the credentials read again.
            _renewals[self.access] = max(_renewals[self.access], renewals + 1)
        return await self._call_once(method, arguments)

    async def _call_once(self, method: str, arguments: dict[str, Any]) -> Any:
        async with asyncio.timeout(DEADLINE_SECONDS):
            return await _file_system(self.access)._call_s3(method, **arguments)

    def _locate(self, key: str) -> tuple[str, str]:
        bucket, _, name = f"{self.root}/{key}".removeprefix("s3://").partition("/")
        return bucket, posixpath.normpath(f"{name}_")[:-1] if ".." in name.split("/") else name

    def _run_each[Item, Answer](
        self, request: Callable[[Item], Awaitable[Answer]], items: Iterable[Item]
    ) -> list[Answer]:
        with ExitStack() as stack:
            return [answer() for answer in [self._start(partial(request, item), stack) for item in items]]

    def _run[Answer](self, request: Callable[[], Awaitable[Answer]]) -> Answer:
        with ExitStack() as stack:
            return self._start(request, stack)()

    def _start[Answer](self, request: Callable[[], Awaitable[Answer]], stack: ExitStack) -> Callable[[], Answer]:
        async def in_turn() -> Answer:
            async with file_system.turns:
                return await request()

        def answer() -> Answer:
            with self._explained():
                return future.result()

        file_system = _file_system(self.access)
        _pending.add(future := asyncio.run_coroutine_threadsafe(in_turn(), file_system.loop))
        future.add_done_callback(_pending.discard)
        stack.callback(future.cancel)
        return answer

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import NoCredentialsError, ParamValidationError, ProfileNotFound

        try:
            yield
        except CancelledError:
            raise ClusterLost("The run was stopped.") from None
        except SegevalError:
            raise
        except (NoCredentialsError, ProfileNotFound, PermissionError) as error:
            raise self._refusal(error) from None
        except FileNotFoundError, ParamValidationError:
            endpoint = "its `endpoint`" if self.access.endpoint else "AWS_ENDPOINT_URL"
            raise InputError(f"{self.root}: there is no such bucket. Check the path and {endpoint}.") from None
        except Exception as error:
            if _code(error) in _EXPIRED:
                raise self._refusal(error) from None
            cause = "it did not answer in time" if isinstance(error, TimeoutError) else error
            raise RunError(f"{self.root} could not be used: {cause}. Check the store, then run again.") from None

    def _refusal(self, error: Exception) -> SegevalError:
        source = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        source = f"the AWS profile '{self.access.profile}'" if self.access.profile else source
        if _code(error) in _EXPIRED:
            return RunError(f"{self.root}: the AWS token has expired. Renew it in {source}, here and on the workers.")
        if _code(error) == "RequestTimeTooSkewed":
            return RunError(
                f"{self.root}: the store refused a request, as this machine's clock or a worker's is too far from its "
                "own. Set the clock, then run again."
            )
        mend = f"Check {source}, here and on the workers."
        if _code(error) == "AccessDenied" and not _pays(self.access):
            mend += " If the bucket charges its readers, accept that with `requester_pays: true` under `stores`."
        return InputError(f"{self.root}: access was refused ({error}). {mend}")


def _pays(access: Access) -> bool:
    """The variable is the one that GDAL reads."""
    return access.requester_pays or os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester"


def _code(error: BaseException) -> str | None:
    code: str | None = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
    return code


@cache
def _waiters() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CONNECTIONS)


def _file_system(access: Access) -> Any:
    environment = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    return _connect(access, environment, _renewals[access])


@cache
def _connect(access: Access, environment: tuple[tuple[str, str], ...], renewals: int) -> Any:
    """One connection pool for each set of AWS variables. A new one reads the credentials afresh."""
    import s3fs

    file_system = s3fs.S3FileSystem(
        anon=access.anonymous,
        requester_pays=_pays(access),
        endpoint_url=access.endpoint,
        client_kwargs={"region_name": access.region} if access.region else {},
        config_kwargs={"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": ATTEMPTS}},
        skip_instance_cache=True,
        use_listings_cache=False,
        **({"profile": access.profile} if access.profile else {}),
    )
    file_system.retries = 2
    # A request's deadline starts only when its turn has come.
    file_system.turns = asyncio.Semaphore(CONNECTIONS)
    return file_system
