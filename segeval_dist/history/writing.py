"""Additions to the history."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from segeval_dist.errors import redacted
from segeval_dist.history.database import Database
from segeval_dist.history.reading import batches, last_campaign
from segeval_dist.history.tables import State, documents, resets, retirements, runs
from segeval_dist.values import Json
from segeval_dist.version import __version__


@dataclass(frozen=True)
class Entry:
    """One run's row, as its own process writes it."""

    database: Database
    id: int
    campaign: str

    def note(self, **columns: Any) -> None:
        """Bytes are kept as documents, and their columns get the digests."""
        with self.database.writing() as connection:
            _keep(connection, [value for value in columns.values() if isinstance(value, bytes)])
            values = {name: digest_of(value) if isinstance(value, bytes) else value for name, value in columns.items()}
            connection.execute(update(runs).where(runs.c.id == self.id).values(**values, seen=datetime.now(UTC)))

    def keep(self, contents: Iterable[bytes]) -> None:
        with self.database.writing() as connection:
            _keep(connection, contents)

    def keep_result(self, result: Json, sums: bytes, evidence: bytes, headline: str) -> None:
        models, run = result["models"], result["run"]
        experts = {key: value for key, value in result.get("experts", {}).items() if isinstance(value, float)}
        scores = {name: {key: model.get(key, {}) for key in ("scores", "intervals")} for name, model in models.items()}
        self.note(
            result=as_json(result),
            inputs=as_json(run["inputs"]),
            per_class=as_json({name: model["per_class"] for name, model in models.items()}),
            sums=sums,
            evidence=evidence,
            losses=len(run["evidence"]["lost"]),
            scores={"headline": headline, "models": scores, "experts": experts},
            gates=result.get("gates", []),
            blocks=run["blocks"],
            blocks_reused=run["blocks_reused"],
            progress=1.0,
        )

    def end(self, state: State, error: str | None = None) -> None:
        self.note(state=state, error=error and _storable(redacted(error)))

    def bury_others(self) -> None:
        """For the holder of the campaign's lock: any other run that had begun its work was killed."""
        others = (runs.c.campaign == self.campaign, runs.c.id != self.id, runs.c.settings.is_not(None))
        with self.database.writing() as connection:
            connection.execute(update(runs).where(*others, runs.c.state == State.RUNNING).values(state=State.CRASHED))


def begin(database: Database, file: Path, name: str | None, flow_run: str | None = None) -> Entry:
    """`name` is None for a campaign that has none, or that could not be read."""
    now, path = datetime.now(UTC), file_text(file)
    with database.writing() as connection:
        if name is None:
            name = last_campaign(connection, path) or _free_name(connection, path)
        else:
            # Until a file has been read once, its failures are listed under a guess.
            unread = select(runs.c.campaign).group_by(runs.c.campaign).having(func.count(runs.c.settings) == 0)
            guessed = (runs.c.file == path, runs.c.state == State.FAILED, runs.c.campaign.in_(unread))
            connection.execute(update(runs).where(*guessed).values(campaign=name))
        row = {"campaign": name, "file": path, "version": __version__, "flow_run": flow_run, "progress": 0.0}
        added = insert(runs).values(**row, state=State.RUNNING, started=now, seen=now)
        # Not RETURNING, which SQLite has only from 3.35 on.
        key = connection.execute(added).inserted_primary_key
        assert key is not None
        return Entry(database, key.id, name)


def reset_baseline(database: Database, campaign: str) -> None:
    """A run in progress is the first of the new baseline."""
    ended = select(func.coalesce(func.max(runs.c.id), 0)).where(
        runs.c.campaign == campaign, runs.c.state != State.RUNNING
    )
    with database.writing() as connection:
        after = connection.scalar(ended)
        connection.execute(insert(resets).values(campaign=campaign, after_run=after, made=datetime.now(UTC)))


def retire(database: Database, campaign: str) -> None:
    with database.writing() as connection:
        last = connection.scalar(select(func.max(runs.c.id)).where(runs.c.campaign == campaign))
        connection.execute(delete(retirements).where(retirements.c.campaign == campaign))
        connection.execute(insert(retirements).values(campaign=campaign, after_run=last, made=datetime.now(UTC)))


def bring_back(database: Database, campaign: str) -> None:
    with database.writing() as connection:
        connection.execute(delete(retirements).where(retirements.c.campaign == campaign))


def as_json(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value, allow_nan=False).encode()


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_text(file: Path) -> str:
    """Links stay as they are: a mounted file's target changes with each edit."""
    return _storable(os.path.abspath(file))  # noqa: PTH100


def _keep(connection: Connection, contents: Iterable[bytes]) -> None:
    new = {digest_of(content): content for content in contents}
    for part in batches(list(new)):
        known = set(connection.scalars(select(documents.c.digest).where(documents.c.digest.in_(part))))
        if rows := [{"digest": key, "content": zlib.compress(new[key], 3)} for key in part if key not in known]:
            connection.execute(insert(documents), rows)


def _free_name(connection: Connection, path: str) -> str:
    """Two files called `campaign.yaml` must not share a baseline."""
    stem = Path(path).stem
    is_taken = connection.scalar(select(runs.c.id).where(runs.c.campaign == stem).limit(1))
    return f"{stem}-{digest_of(path.encode())[:6]}" if is_taken else stem


def _storable(text: str) -> str:
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
