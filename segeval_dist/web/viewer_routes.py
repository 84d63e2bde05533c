"""The map viewer's page, and what it fetches."""

from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from segeval_dist.blocks.block import Role
from segeval_dist.history.reading import NotRecorded
from segeval_dist.layers.grid import MAX_SIDE
from segeval_dist.result.report.content import Report
from segeval_dist.values import Json
from segeval_dist.views.overviews import DIRECT_PIXELS
from segeval_dist.web.charts import map_chart
from segeval_dist.web.pages import address, page
from segeval_dist.web.viewer import MAGNIFICATIONS, Mosaic, Recorded, Viewer

MOST_SPOTS = 12

Position = Annotated[int, Query(ge=-4 * MAX_SIDE, le=4 * MAX_SIDE)]

router = APIRouter(prefix="/runs/{number}")


def _viewer(request: Request) -> Viewer:
    viewer: Viewer = request.app.state.viewer
    return viewer


Viewing = Annotated[Viewer, Depends(_viewer)]


class Spot(NamedTuple):
    pixels: int
    image: str
    row: int
    column: int


class Shown(NamedTuple):
    kind: str
    name: str
    tiles: str


@router.get("/map")
def map_page(
    viewer: Viewing,
    number: int,
    image: str | None = None,
    model: str | None = None,
    drawn: int | None = None,
    predicted: int | None = None,
    row: int | None = None,
    column: int | None = None,
) -> Response:
    recorded = viewer.recorded(number)
    report, cell = Report(recorded.result, recorded.exhibits, str), _cell(recorded, drawn, predicted)
    model = model if model in report.models else next(iter(report.models), None)
    spots = _spots(recorded, model, cell) if cell and model else []
    if image is None and spots:
        _, image, row, column = spots[0]
    image = image or _first_image(recorded, model, cell)

    def describe(mosaic: Mosaic) -> Response:
        layers = _layers(mosaic, number, model, cell)
        height, width = mosaic.image.shape
        settings = {
            "chart": map_chart([own.tiles for own in layers], mosaic.levels),
            "shape": [height, width],
            "focus": None if row is None or column is None else [row, column],
            "pixel": address(f"/runs/{number}/pixel", image=image),
        }
        is_partial = height * width > DIRECT_PIXELS and image not in recorded.overviews
        choice = {"image": image, "model": model, "cell": cell, "spots": spots, "is_partial": is_partial}
        values = {"run": recorded.run, "report": report, "changed": mosaic.changed_layers()}
        return page("map.html", layers=layers, settings=settings, **choice, **values)

    return viewer.viewing(number, image, describe, afresh=True)


@router.get("/tiles/{zoom}/{x}/{y}.png")
def tile(
    viewer: Viewing,
    number: int,
    zoom: Annotated[int, Path(ge=0)],
    x: int,
    y: int,
    image: str,
    layer: Literal["sonar", "prediction", "expert", "errors"],
    name: str = "",
    drawn: int | None = None,
    predicted: int | None = None,
) -> Response:
    def paint(mosaic: Mosaic) -> bytes:
        if zoom > mosaic.levels + MAGNIFICATIONS:
            raise NotRecorded("There is no such zoom.")
        return mosaic.tile(layer, name, _cell(mosaic.recorded, drawn, predicted), zoom, x, y)

    return Response(viewer.viewing(number, image, paint), media_type="image/png")


@router.get("/pixel")
def pixel(viewer: Viewing, number: int, image: str, row: Position, column: Position, reach: Position = 0) -> Json:
    return viewer.viewing(number, image, lambda mosaic: mosaic.pick(row, column, reach))


def _cell(recorded: Recorded, drawn: int | None, predicted: int | None) -> tuple[int, int] | None:
    if drawn is None or predicted is None:
        return None
    if not (0 <= drawn < len(recorded.classes) and 0 <= predicted <= len(recorded.classes)):
        raise NotRecorded("The confusion matrix has no such cell, or the run's pictures are not made yet.")
    return drawn, predicted


def _spots(recorded: Recorded, model: str, cell: tuple[int, int]) -> list[Spot]:
    spots = [
        Spot(pixels, image, row, column)
        for image, own in recorded.spots.get(model, {}).items()
        for *mistake, pixels, row, column in own
        if tuple(mistake) == cell
    ]
    return sorted(spots, key=lambda spot: -spot.pixels)[:MOST_SPOTS]


def _first_image(recorded: Recorded, model: str | None, cell: tuple[int, int] | None) -> str:
    """For a cell, the image that has the most of it."""
    sections = recorded.result["models"][model]["by_image"] if model and cell else {}
    counts = {
        name: own["confusion"]["pixels"][cell[0]][cell[1]]
        for name, own in sections.items()
        if cell and "confusion" in own
    }
    return str(max(counts, key=counts.__getitem__, default=next(iter(recorded.result["run"]["inputs"]))))


def _layers(mosaic: Mosaic, number: int, model: str | None, cell: tuple[int, int] | None) -> list[Shown]:
    def shown(kind: str, name: str, layer: str | None = None, **query: Any) -> Shown:
        path = f"/runs/{number}/tiles/{{Z}}/{{X}}/{{Y}}.png"
        return Shown(kind, name, address(path, image=mosaic.image.name, layer=layer or kind, name=name, **query))

    layers = [shown(Role.SONAR.value, "")] * mosaic.image.has_sonar
    layers += [shown(Role.MODEL.value, name) for name in mosaic.image.models]
    layers += [shown(Role.EXPERT.value, name) for name in mosaic.image.experts]
    if model and cell:
        layers.append(shown("mistake", model, "errors", drawn=cell[0], predicted=cell[1]))
    return layers + [shown("errors", name) for name in mosaic.image.models if mosaic.recorded.classes]
