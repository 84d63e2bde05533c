"""Questions to the history."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from segeval_dist.errors import InputError, suggest
from segeval_dist.history.database import Database
from segeval_dist.history.tables import State, documents, resets, retirements, runs
from segeval_dist.values import Json

if TYPE_CHECKING:
    from segeval_dist.result.exhibits import Exhibits

# A run that has given no sign of life for this long was killed.
SILENCE = timedelta(minutes=2)
MAX_ID = 2**31 - 1
# Of one query.
MOST_PARAMETERS = 500
# What reading a stored document raises if it is missing, damaged or of another format.
UNREADABLE = (KeyError, TypeError, ValueError, zlib.error)


@dataclass(frozen=True)
class Run:
    """A row of `tables.runs`."""

    id: int
    campaign: str
    file: str
    state: State
    version: str
    started: datetime
    seen: datetime
    progress: float
    flow_run: str | None
    error: str | None
    blocks: int | None
    blocks_reused: int | None
    scores: Json | None
    gates: list[Json] | None
    settings: str | None
    inputs: str | None
    result: str | None
    per_class: str | None
    sums: str | None
    exhibits: str | None
    overviews: str | None
    evidence: str | None
    losses: int | None

    @property
    def seconds(self) -> float:
        return round((self.seen - self.started).total_seconds(), 3)

    @property
    def headline(self) -> str | None:
        """The score to show where there is room for only one."""
        return (self.scores and self.scores["headline"]) or None

    @property
    def caveat(self) -> str | None:
        """What its state alone would leave unsaid."""
        if self.losses:
            return "evidence lost"
        drops = [gate for gate in self.gates or () if gate["rule"] == "max_drop"]
        if self.state is State.PASSED and any(gate["baseline"] is None for gate in drops):
            return "a gate had no baseline"
        if any("unreadable_runs" in gate for gate in drops):
            return "a baseline was unreadable"
        return None

    def scores_by_owner(self) -> dict[str, dict[str, float | None]]:
        """By model, with "" for the experts."""
        kept = self.scores or {"models": {}, "experts": {}}
        return {name: model["scores"] for name, model in kept["models"].items()} | {"": kept["experts"]}

    def facts(self) -> Json:
        """As the command and the API give it."""
        names = ("id", "campaign", "file", "state", "version", "progress", "flow_run", "error", "blocks")
        finished = None if self.state is State.RUNNING else self.seen.isoformat()
        return {name: getattr(self, name) for name in (*names, "blocks_reused", "scores", "gates", "caveat")} | {
            "started": self.started.isoformat(),
            "finished": finished,
            "seconds": self.seconds,
        }


class Standing(NamedTuple):
    """Where a campaign stands."""

    name: str
    counts: Mapping[State, int]
    since: datetime
    latest: Run
    ended: Run | None  # the latest that is not running
    scored: Run | None
    passed: Run | None
    is_retired: bool


class NotRecorded(InputError):
    pass


@dataclass(frozen=True)
class History:
    database: Database

    def run(self, number: int) -> Run:
        if 0 < number <= MAX_ID and (found := self._runs(runs.c.id == number)):
            return found[0]
        raise NotRecorded(f"There is no run {number} in {self.database.name}. `segeval history` lists them.")

    def runs(
        self, campaign: str | None = None, limit: int | None = None, before: int | None = None, scored: bool = False
    ) -> list[Run]:
        """The newest first."""
        conditions: list[ColumnElement[bool]] = [runs.c.result.is_not(None)] if scored else []
        conditions += [] if campaign is None else [runs.c.campaign == campaign]
        conditions += [] if before is None else [runs.c.id < before]
        return self._runs(*conditions, limit=limit)

    def names(self) -> list[str]:
        with self.database.reading() as connection:
            return sorted(connection.scalars(select(runs.c.campaign).distinct()))

    def campaign(self, name: str, file: str | None = None) -> str:
        """The campaign of this name, or else the one that was last run from this file."""
        if name in (names := self.names()):
            return name
        with self.database.reading() as connection:
            if file and (found := last_campaign(connection, file)):
                return found
        mend = suggest(name, names) if names else "`segeval run` records one."
        raise NotRecorded(f"No run of '{name}' is recorded in {self.database.name}. {mend}")

    def standings(self) -> list[Standing]:
        is_scored = runs.c.result.is_not(None)
        columns = (
            runs.c.campaign,
            runs.c.state,
            is_scored,
            func.count(),
            func.min(runs.c.started),
            func.max(runs.c.id),
        )
        with self.database.reading() as connection:
            groups = connection.execute(select(*columns).group_by(*columns[:3])).all()
            retired_after = {row.campaign: row.after_run for row in connection.execute(select(retirements))}
        wanted = [group[-1] for group in groups]
        lasts = {run.id: run for part in batches(wanted) for run in self._runs(runs.c.id.in_(part))}
        by_campaign: dict[str, list[tuple[int, datetime, Run]]] = {}
        for campaign, _, _, count, since, last in sorted(groups, key=lambda group: -group[-1]):
            by_campaign.setdefault(campaign, []).append((count, since, lasts[last]))
        return [_standing(name, own, retired_after.get(name, 0)) for name, own in sorted(by_campaign.items())]

    def baselines(self, campaign: str) -> list[Run]:
        """The passing runs since the last reset that had lost no evidence, the newest first."""
        reset = select(func.coalesce(func.max(resets.c.after_run), 0)).where(resets.c.campaign == campaign)
        is_sound = (runs.c.state == State.PASSED, func.coalesce(runs.c.losses, 0) == 0)
        return self._runs(runs.c.campaign == campaign, *is_sound, runs.c.id > reset.scalar_subquery())

    def contents(self, digests: Iterable[str]) -> dict[str, bytes]:
        with self.database.reading() as connection:
            return {
                digest: zlib.decompress(content)
                for part in batches(list(digests))
                for digest, content in connection.execute(select(documents).where(documents.c.digest.in_(part)))
            }

    def document(self, digest: str | None) -> Any:
        return None if digest is None else json.loads(self.contents([digest])[digest])

    def result_text(self, run: Run) -> bytes:
        if run.result is None:
            cause = "is still running" if run.state is State.RUNNING else f"ended as {run.state}"
            raise NotRecorded(f"Run {run.id} has no result, as it {cause}.")
        return self.contents([run.result])[run.result]

    def result(self, run: Run) -> Json:
        result: Json = json.loads(self.result_text(run))
        return result

    def exhibits(self, run: Run) -> Exhibits:
        """With all its pictures."""
        from segeval_dist.result.exhibits import Exhibits

        index = self.document(run.exhibits) or {}
        return Exhibits(index, self.contents(Exhibits(index).pictures()))

    def _runs(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Run]:
        with self.database.reading() as connection:
            rows = connection.execute(select(runs).where(*conditions).order_by(runs.c.id.desc()).limit(limit)).all()
        silent_since = datetime.now(UTC) - SILENCE
        found = (replace(Run(*row), state=State(row.state)) for row in rows)
        return [
            replace(run, state=State.CRASHED) if run.state is State.RUNNING and run.seen < silent_since else run
            for run in found
        ]


def last_campaign(connection: Connection, file: str) -> str | None:
    latest = select(runs.c.campaign).where(runs.c.file == file).order_by(runs.c.id.desc()).limit(1)
    name: str | None = connection.scalar(latest)
    return name


def _standing(name: str, groups: list[tuple[int, datetime, Run]], retired_after: int) -> Standing:
    """From each group of like runs: their number, the first's start, and the last. The newest group is first."""
    lasts = [run for _, _, run in groups]
    return Standing(
        name,
        {state: sum(count for count, _, run in groups if run.state is state) for state in State},
        min(since for _, since, _ in groups),
        lasts[0],
        next((run for run in lasts if run.state is not State.RUNNING), None),
        next((run for run in lasts if run.result), None),
        next((run for run in lasts if run.state is State.PASSED), None),
        lasts[0].id <= retired_after,
    )


def batches(items: list[Any]) -> list[list[Any]]:
    return [items[at : at + MOST_PARAMETERS] for at in range(0, len(items), MOST_PARAMETERS)]
