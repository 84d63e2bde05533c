"""The dashboard's pages about campaigns and runs."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from segeval_dist.history import History, Run
from segeval_dist.history.reading import MAX_ID, NotRecorded
from segeval_dist.result.changes import changes, movement
from segeval_dist.result.report.content import Report
from segeval_dist.result.report.pages import report_file
from segeval_dist.web.api import Recorded
from segeval_dist.web.charts import trend_chart
from segeval_dist.web.pages import address, environment, page
from segeval_dist.web.trend import Trend

TREND_RUNS, LISTED_RUNS = 1000, 30

router = APIRouter()


@router.get("/")
def campaigns(history: Recorded, retired: bool = False) -> Response:
    standings = history.standings()
    shown = [standing for standing in standings if standing.is_retired == retired]
    return page("campaigns.html", standings=shown, retired=retired, others=len(standings) - len(shown))


@router.get("/campaign")
def campaign(
    history: Recorded, name: str, score: str | None = None, before: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None
) -> Response:
    runs = history.runs(history.campaign(name), TREND_RUNS, before)
    trend = Trend.of(runs, score)
    older = runs[LISTED_RUNS - 1].id if len(runs) > LISTED_RUNS else None
    paging = {"runs": runs[:LISTED_RUNS], "before": before, "older": older}
    is_retired = any(standing.is_retired and standing.name == name for standing in history.standings())
    return page("campaign.html", name=name, is_retired=is_retired, trend=trend, chart=trend_chart(), **paging)


@router.get("/runs/{number}")
def run(history: Recorded, number: int) -> Response:
    found = history.run(number)
    earlier = history.runs(found.campaign, 1, number, scored=True)
    return page("run.html", run=found, report=found.result and _report(history, found), earlier=earlier)


@router.get("/runs/{number}/report.html")
def download(history: Recorded, number: int) -> Response:
    found = history.run(number)
    text = report_file(history.result(found), history.exhibits(found))
    headers = {"Content-Disposition": f'attachment; filename="report-{number}.html"'}
    return Response(text.encode(errors="backslashreplace"), headers=headers, media_type="text/html")


@router.get("/compare")
def compare(history: Recorded, a: int, b: int, model_a: str | None = None, model_b: str | None = None) -> Response:
    runs = history.run(a), history.run(b)
    first, second = (_report(history, own) for own in runs)
    if not (first.models and second.models):
        raise NotRecorded("Only runs with a model can be compared. Give the campaign `predictions`.")
    model_a = model_a if model_a in first.models else next(iter(first.models))
    # Within one run the other model, and across runs the same one.
    others = sorted(second.models, key=lambda model: (model == model_a) == (a == b))
    model_b = model_b if model_b in second.models else others[0]
    settings = history.document(runs[0].settings), history.document(runs[1].settings)
    sides = list(zip(runs, (first, second), (model_a, model_b), strict=True))
    values: dict[str, Any] = {"changes": changes(first.document, second.document, settings), "movement": movement}
    return page("compare.html", sides=sides, **values)


@router.get("/pictures/{digest}.png")
def picture(history: Recorded, digest: str) -> Response:
    content = history.contents([digest]).get(digest, b"") if digest.isalnum() else b""
    if not content.startswith(b"\x89PNG"):
        raise NotRecorded("There is no such picture.")
    return Response(content, headers={"Cache-Control": "private, max-age=31536000, immutable"}, media_type="image/png")


@router.get("/report.js")
def report_script() -> Response:
    return Response(environment.get_template("report.js").render(), media_type="text/javascript")


def _report(history: History, run: Run) -> Report:
    document, exhibits = history.result(run), history.document(run.exhibits) or {}
    return Report(document, exhibits, "/pictures/{}.png".format, partial(address, f"/runs/{run.id}/map"))
