"""What Alembic runs. The caller holds the connection and its transaction."""

from alembic import context

from segeval_dist.history.database import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE, render_as_batch=True)
context.run_migrations()
