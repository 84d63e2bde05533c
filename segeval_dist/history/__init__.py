"""The record of runs, in SQLite or PostgreSQL. It needs neither Prefect nor Dask."""

from segeval_dist.history.database import Database
from segeval_dist.history.reading import History, Run
from segeval_dist.history.tables import State

__all__ = ["Database", "History", "Run", "State"]
