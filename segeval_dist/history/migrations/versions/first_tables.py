"""Runs, their documents, and resets of the baseline."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "segeval_documents",
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "segeval_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("campaign", "file")),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        *(sa.Column(name, sa.DateTime(timezone=True), nullable=False) for name in ("started", "seen")),
        sa.Column("progress", sa.Float, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("flow_run", "error")),
        *(sa.Column(name, sa.BigInteger) for name in ("blocks", "blocks_reused")),
        *(sa.Column(name, sa.JSON) for name in ("scores", "gates")),
        *(sa.Column(name, sa.String(64)) for name in ("settings", "inputs", "result", "per_class", "sums")),
        *(sa.Column(name, sa.String(64)) for name in ("exhibits", "overviews")),
    )
    op.create_index("segeval_runs_by_campaign", "segeval_runs", ["campaign", "id"])
    op.create_table(
        "segeval_resets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("campaign", sa.Text, nullable=False),
        sa.Column("after_run", sa.Integer, nullable=False),
        sa.Column("made", sa.DateTime(timezone=True), nullable=False),
    )
