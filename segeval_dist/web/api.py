"""The JSON API."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from segeval_dist.history import History, State
from segeval_dist.history.reading import MAX_ID, Standing
from segeval_dist.values import Json

MOST_RUNS = 1000


def _history(request: Request) -> History:
    history: History = request.app.state.history
    return history


Recorded = Annotated[History, Depends(_history)]


class Run(BaseModel):
    id: int
    campaign: str
    file: str
    state: State
    version: str = Field(description="Of segeval")
    started: datetime
    finished: datetime | None
    seconds: float
    progress: float = Field(description="The share of its pixels that are done")
    flow_run: str | None = Field(description="Its id in Prefect")
    error: str | None
    blocks: int | None
    blocks_reused: int | None
    scores: Json | None = Field(description="Each of the `models` with its `scores` and `intervals`, and the `experts`")
    gates: list[Json] | None = Field(description="As in the result")
    caveat: str | None = Field(description="What its state leaves unsaid, such as that evidence was lost")


class RunInFull(Run):
    settings: Json | None = Field(description="Its campaign, with the images that its patterns gave")
    inputs: Json | None = Field(description="As `run.inputs` in the result")


class Campaign(BaseModel):
    name: str
    runs: dict[State, int]
    latest: Run
    latest_scored: Run | None
    last_success: datetime | None
    retired: bool


class Refusal(BaseModel):
    detail: str


router = APIRouter(prefix="/api", tags=["history"], responses={404: {"model": Refusal}, 503: {"model": Refusal}})


@router.get("/campaigns")
def campaigns(history: Recorded, retired: bool = False) -> list[Campaign]:
    """Those in use, or else the retired ones."""
    return [_campaign(standing) for standing in history.standings() if standing.is_retired == retired]


@router.get("/campaigns/{name:path}")
def campaign(history: Recorded, name: str) -> Campaign:
    name = history.campaign(name)
    return next(_campaign(standing) for standing in history.standings() if standing.name == name)


@router.get("/runs")
def runs(
    history: Recorded,
    campaign: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_RUNS)] = 100,
    before: Annotated[int | None, Query(ge=1, le=MAX_ID, description="Only runs with a lower id")] = None,
) -> list[Run]:
    """The newest first."""
    return [Run(**run.facts()) for run in history.runs(history.campaign(campaign) if campaign else None, limit, before)]


@router.get("/runs/{id}")
def run(history: Recorded, id: int) -> RunInFull:
    found = history.run(id)
    return RunInFull(**found.facts(), settings=history.document(found.settings), inputs=history.document(found.inputs))


@router.get("/runs/{id}/result", response_model=Json)
def result(history: Recorded, id: int) -> Response:
    """The run's `result.json`."""
    return Response(history.result_text(history.run(id)), media_type="application/json")


@router.get("/result.schema.json")
def result_schema() -> Json:
    from segeval_dist.result import schema

    return schema.result_schema()


def _campaign(standing: Standing) -> Campaign:
    return Campaign(
        name=standing.name,
        runs=dict(standing.counts),
        latest=Run(**standing.latest.facts()),
        latest_scored=Run(**standing.scored.facts()) if standing.scored else None,
        last_success=standing.passed.seen if standing.passed else None,
        retired=standing.is_retired,
    )
