"""Each run's evidence, its tallies in their plain form, and retired campaigns.

The documents of 0.2.0 stay where they are. All of this is one transaction, so a migration that is killed does nothing.
"""

import hashlib
import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

from segeval_dist.history.migrations.packed_tallies import RunConverter

revision = "0002"
down_revision = "0001"

_documents = sa.table("segeval_documents", sa.column("digest"), sa.column("content", sa.LargeBinary))
_runs = sa.table("segeval_runs", *map(sa.column, ("id", "settings", "inputs", "sums", "evidence")))


def upgrade() -> None:
    op.add_column("segeval_runs", sa.Column("evidence", sa.String(64)))
    op.add_column("segeval_runs", sa.Column("losses", sa.Integer))
    op.create_table(
        "segeval_retirements",
        sa.Column("campaign", sa.Text, primary_key=True),
        sa.Column("after_run", sa.Integer, nullable=False),
        sa.Column("made", sa.DateTime(timezone=True), nullable=False),
    )
    connection, converter = op.get_bind(), RunConverter(_read, _keep)
    for run in connection.execute(sa.select(_runs).where(_runs.c.sums.is_not(None)).order_by(_runs.c.id)).all():
        try:
            sums, evidence = converter.convert(run.sums, run.settings, run.inputs)
        except KeyError, TypeError, ValueError, zlib.error:
            # One damaged run must not lock users out of the others. Gates will say that they cannot compare with it.
            continue
        connection.execute(sa.update(_runs).where(_runs.c.id == run.id).values(sums=sums, evidence=evidence))


def _read(digest: str) -> bytes:
    content = op.get_bind().scalar(sa.select(_documents.c.content).where(_documents.c.digest == digest))
    return zlib.decompress(content or b"")


def _keep(document: Any) -> str:
    content, connection = json.dumps(document, allow_nan=False).encode(), op.get_bind()
    digest = hashlib.sha256(content).hexdigest()
    if not connection.scalar(sa.select(_documents.c.digest).where(_documents.c.digest == digest)):
        connection.execute(sa.insert(_documents).values(digest=digest, content=zlib.compress(content, 3)))
    return digest
