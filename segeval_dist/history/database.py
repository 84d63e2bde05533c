"""The connection to the history's database: its address, its migrations and its locks."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError
lazy from alembic.command import upgrade
lazy from alembic.config import Config

from segeval_dist.environment import made_home
from segeval_dist.errors import InputError, RunError
from segeval_dist.history.tables import REVISION

# Not Alembic's usual name, so that a database can be shared with Prefect.
VERSION_TABLE = "segeval_version"
CONNECT_SECONDS = 10
BUSY_SECONDS = 60
LOCK_POLL_SECONDS = 0.25


class Database:
    """Nothing is opened until it is used, and it is brought up to date then."""

    def __init__(self, address: str | None = None) -> None:
        self._url = _parse(address or os.environ.get("SEGEVAL_DATABASE_URL"))
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        patience = {"connect_timeout": CONNECT_SECONDS, "tcp_user_timeout": 1000 * BUSY_SECONDS}
        options = {"timeout": BUSY_SECONDS} if self._is_sqlite else patience
        options = {name: value for name, value in options.items() if name not in self._url.query}
        self._engine = create_engine(self._url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
        self._is_current, self._migrating = False, threading.Lock()

    @property
    def name(self) -> str:
        """Without the user, the password and the options."""
        url = self._url
        return str(url.database if self._is_sqlite else URL.create("postgresql", None, None, *url[3:6]))

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self._migrate()
        with self._connected() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One writer at a time, so that what it reads still holds when it writes."""
        with self.reading() as connection, self._alone(connection):
            yield connection

    @contextmanager
    def lock(self, name: str, on_wait: Callable[[], None]) -> Iterator[bool]:
        """Held across processes, and for PostgreSQL across machines, until the holder dies. Yields if it waited."""
        with self._lock_by_file(name) if self._is_sqlite else self._lock_by_session(name) as take:
            if waited := not take():
                on_wait()
                while not take():
                    time.sleep(LOCK_POLL_SECONDS)
            yield waited

    @contextmanager
    def _lock_by_file(self, name: str) -> Iterator[Callable[[], bool]]:
        self._migrate()
        lock = FileLock(f"{self._url.database}.locks/{_number(name):x}")

        def take() -> bool:
            try:
                return bool(lock.acquire(blocking=False))
            except Timeout:
                return False

        try:
            yield take
        finally:
            lock.release()

    @contextmanager
    def _lock_by_session(self, name: str) -> Iterator[Callable[[], bool]]:
        with self.reading() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            try:
                yield lambda: bool(connection.scalar(select(func.pg_try_advisory_lock(_number(name)))))
            finally:
                # Ending the session frees the lock, and cannot fail if the server has gone.
                connection.invalidate()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            mend = "Check the file and its disk" if self._is_sqlite else "Check the server and SEGEVAL_DATABASE_URL"
            raise RunError(f"The history in {self.name} cannot be used ({cause}). {mend}.") from None

    @contextmanager
    def _alone(self, connection: Connection) -> Iterator[None]:
        connection.execute(text("BEGIN IMMEDIATE") if self._is_sqlite else select(func.pg_advisory_xact_lock(1, 2006)))
        yield
        connection.commit()

    def _migrate(self) -> None:
        with self._migrating:
            if self._is_current:
                return
            with self._connected() as connection:
                has_version = inspect(connection).has_table(VERSION_TABLE)
                found = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) if has_version else None
                connection.rollback()
                if found and found > REVISION:
                    raise InputError(f"The history in {self.name} was written by a later segeval. Upgrade this one.")
                if found != REVISION:
                    with self._alone(connection):
                        upgrade(alembic_config(connection), "head")
            self._is_current = True


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def _parse(address: str | None) -> URL:
    if not address:
        return URL.create("sqlite", database=str(made_home() / "history.db"))
    try:
        url = make_url(address)
    except ArgumentError, ValueError:
        url = URL.create("unknown")
    # After a bare @ in a password, the rest of it would be taken for the host, and shown in messages.
    is_plain = address.count("@") < 2 and "@" not in address.partition("?")[2]
    if url.get_backend_name() in ("postgres", "postgresql") and is_plain:
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(url.database or "").expanduser().absolute()))
    raise InputError(
        "SEGEVAL_DATABASE_URL must be written as postgresql://host:5432/database, with `user:password` and an at sign "
        "before the host, or as sqlite:////path/to/history.db. In a password, write an at sign as %40."
    )


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
