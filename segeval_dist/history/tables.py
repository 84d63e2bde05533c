"""The tables. Each change to them needs a migration, and a new `REVISION`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "0002"


class State(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    GATE_FAILED = "gate_failed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    CRASHED = "crashed"  # its process was killed


class Moment(TypeDecorator[datetime]):
    """In UTC. SQLite keeps no time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


metadata = MetaData()

# Deflated, by the SHA-256 of their content. What stays the same from run to run is kept once.
documents = Table(
    "segeval_documents",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

runs = Table(
    "segeval_runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("campaign", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("state", String(16), nullable=False),
    Column("version", Text, nullable=False),
    Column("started", Moment, nullable=False),
    Column("seen", Moment, nullable=False),  # its last sign of life, and so its end
    Column("progress", Float, nullable=False),
    Column("flow_run", Text),
    Column("error", Text),
    Column("blocks", BigInteger),
    Column("blocks_reused", BigInteger),
    # From the result, for lists and metrics that must not open a thousand of those.
    Column("scores", JSON(none_as_null=True)),
    Column("gates", JSON(none_as_null=True)),
    # Digests of documents.
    Column("settings", String(64)),
    Column("inputs", String(64)),
    Column("result", String(64)),
    Column("per_class", String(64)),
    Column("sums", String(64)),
    Column("exhibits", String(64)),
    Column("overviews", String(64)),
    Column("evidence", String(64)),
    Column("losses", Integer),  # how many its result lists. A run that has any is no baseline
    Index("segeval_runs_by_campaign", "campaign", "id"),
)

resets = Table(
    "segeval_resets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("campaign", Text, nullable=False),
    Column("after_run", Integer, nullable=False),
    Column("made", Moment, nullable=False),
)

# A campaign is retired for as long as it has no run after this one.
retirements = Table(
    "segeval_retirements",
    metadata,
    Column("campaign", Text, primary_key=True),
    Column("after_run", Integer, nullable=False),
    Column("made", Moment, nullable=False),
)
