"""The map viewer's tiles and clicks. It opens only layers that a recorded run names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.labels import NONE, Samples
from segeval_dist.campaign import Campaign
from segeval_dist.errors import RunError
from segeval_dist.history import History, Run
from segeval_dist.history.reading import NotRecorded
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.values import Json
from segeval_dist.views import painting
from segeval_dist.views.overviews import DIRECT_PIXELS, Overview
from segeval_dist.views.sampling import open_for_viewing, point_pair, sample, scored_labels, scored_points
from segeval_dist.window import Window, step_for

TILE = 256
# A pixel can be enlarged to 2 to this power.
MAGNIFICATIONS = 4
# Without an overview, a tile of more pixels than this stays blank.
MOST_READ_PIXELS = 8192**2
KEPT_RUNS, KEPT_IMAGES = 4, 8


class Recorded:
    """What the viewer needs of one run."""

    def __init__(self, history: History, run: Run) -> None:
        self.history, self.run = history, run
        self.result = history.result(run)
        self.exhibits: Json = history.document(run.exhibits) or {}
        self.overviews: Json = history.document(run.overviews) or {}
        self.campaign = Campaign.recorded(history.document(run.settings), Path(run.file))
        self.classes: list[int] = self.exhibits.get("classes", [])

    @cached_property
    def spots(self) -> Json:
        return dict(self.history.document(self.exhibits.get("spots")) or {})


@dataclass(frozen=True)
class Mosaic:
    recorded: Recorded
    image: Image
    overview: Callable[[LayerKey], Overview | None]
    _scored_points: dict[tuple[str, str], tuple[Samples, Array]] = field(default_factory=dict)

    @property
    def levels(self) -> int:
        """The zoom at which a pixel of a tile is one of the image. At zoom 0, one tile holds it all."""
        return step_for(self.image.shape, 1, TILE).bit_length() - TILE.bit_length()

    @cached_property
    def limits(self) -> painting.Limits:
        if (overview := self.overview(SONAR)) and overview.limits:
            return overview.limits
        whole = Window.of(self.image.shape)
        middle = Window(-1024, -1024, 1024, 1024).shifted(whole.bottom // 2, whole.right // 2).overlap(whole)
        window = whole if whole.area <= DIRECT_PIXELS else middle
        return painting.limits_of(sample(self.image.layers[SONAR], window, step_for(window.shape, TILE**2)))

    def changed_layers(self) -> list[LayerKey]:
        layers = self.recorded.result["run"]["inputs"][self.image.name]["layers"]
        then = {LayerKey(Role(own["role"]), own["name"]): own["version"] for own in layers}
        return [
            key for key, version in then.items() if key != SONAR and self.image.versions.get(key, "")[:16] != version
        ]

    def tile(self, layer: str, name: str, cell: tuple[int, int] | None, zoom: int, x: int, y: int) -> bytes:
        """`layer` is a role, or `errors` of a model; with a `cell` of the matrix, only where that one occurs."""
        step, scale = 1 << max(self.levels - zoom, 0), 1 << max(zoom - self.levels, 0)
        side = TILE * step // scale
        window = Window.of((side, side)).shifted(y * side, x * side).overlap(Window.of(self.image.shape))

        def tiled(found: Array | None, outside: int = NONE) -> Array:
            values = np.full((TILE // scale,) * 2, outside)
            if found is not None:
                values[Window.of(found.shape).slices] = found
            return values.repeat(scale, 0).repeat(scale, 1) if scale > 1 else values

        if layer == Role.SONAR:
            return painting.paint_sonar(tiled(self._sample(SONAR, window, step), 0))
        if layer != "errors":
            labels = tiled(self._sample(LayerKey(Role(layer), name), window, step))
            return painting.paint_classes(labels, self.recorded.classes)
        if not (pairs := [(tiled(drawn), tiled(own)) for drawn, own in self._pairs(name, window, step)]):
            return painting.paint_errors(np.zeros((TILE, TILE)))
        if cell is None:
            return painting.paint_errors(painting.disagreement(pairs, self.recorded.campaign.rules.ignore_unclassified))
        drawn, predicted = ([*self.recorded.classes, NONE][at] for at in cell)
        return painting.paint_errors(np.any([(a == drawn) & (b == predicted) for a, b in pairs], axis=0))

    def pick(self, row: int, column: int, reach: int) -> Json:
        """What each layer has at a pixel. A point counts if it is within `reach`."""
        pixel = Window(row, column, row + 1, column + 1).overlap(Window.of(self.image.shape))
        if not pixel.area:
            return {"row": row, "column": column, "world": None, "layers": []}
        keys = [LayerKey(Role.MODEL, model) for model in self.image.models]
        keys += [LayerKey(Role.EXPERT, expert) for expert in self.image.experts]
        world = self.image.georef and list(self.image.georef.to_world(row + 0.5, column + 0.5))
        return {"row": row, "column": column, "world": world, "layers": [self._said(key, pixel, reach) for key in keys]}

    def _said(self, key: LayerKey, pixel: Window, reach: int) -> Json:
        layer, grade = self.image.layers.get(key), 0
        if isinstance(layer, PointLayer):
            rows, columns, values, grades = layer.cut(
                Window(-reach, -reach, reach + 1, reach + 1).shifted(*pixel[:2])
            ).samples
            nearest = np.hypot(rows - pixel.top, columns - pixel.left).argsort()[:1]
            value, grade = (int(values[nearest[0]]), int(grades[nearest[0]])) if nearest.size else (NONE, 0)
        else:
            value = sample(layer, pixel, 1).item() if layer else NONE
            if key.role is Role.EXPERT and value != NONE:
                grades_layer = self.image.layers.get(LayerKey(Role.GRADES, key.name))
                grade = sample(grades_layer, pixel, 1).item() if grades_layer else self.image.sole_grades[key.name]
        classes, grade_names = self.recorded.classes, list(self.recorded.campaign.grades)
        name = self.recorded.result["classes"][classes.index(value)] if value in classes else str(value)
        said = {"class": name, "colour": painting.colour_of(value, classes)} if value != NONE else {"class": None}
        return {"role": key.role, "name": key.name, "grade": grade_names[grade - 1] if grade > 0 else None} | said

    def _pairs(self, model: str, window: Window, step: int) -> Iterator[tuple[Array | None, Array | None]]:
        predicted = self._sample(key := LayerKey(Role.MODEL, model), window, step)
        for expert in self.image.experts if window.area else ():
            if self.image.gives_points(expert) and key in self.image.layers:
                if (model, expert) not in self._scored_points:
                    self._scored_points[model, expert] = scored_points(self.image, model, expert)
                yield point_pair(*self._scored_points[model, expert], window, step)
            elif predicted is not None or key not in self.image.layers:
                drawn = self._sample(LayerKey(Role.EXPERT, expert), window, step)
                if drawn is not None and predicted is not None and window.area <= MOST_READ_PIXELS:
                    drawn = scored_labels(self.image, model, expert, (drawn, predicted), window, step)
                yield drawn, predicted

    def _sample(self, key: LayerKey, window: Window, step: int) -> Array | None:
        if not window.area or key not in self.image.layers:
            return None
        if window.area > DIRECT_PIXELS and (overview := self.overview(key)):
            return overview.sample(window, step)
        if window.area > MOST_READ_PIXELS and not isinstance(self.image.layers[key], PointLayer):
            return None
        values = sample(self.image.layers[key], window, step)
        return painting.greys(values, self.limits) if key == SONAR else values


class Viewer:
    def __init__(self, history: History) -> None:
        self._history = history
        self._recorded = lru_cache(KEPT_RUNS)(lambda run, _: Recorded(history, history.run(run)))
        self._mosaic = lru_cache(KEPT_IMAGES)(self._open)

    def recorded(self, number: int) -> Recorded:
        # A run has its result before its overviews.
        run = self._history.run(number)
        return self._recorded(number, (run.exhibits, run.overviews))

    def viewing[Answer](
        self, number: int, image: str, look: Callable[[Mosaic], Answer], afresh: bool = False
    ) -> Answer:
        if afresh:
            self._mosaic.cache_clear()
        try:
            return look(self._mosaic(self.recorded(number), image))
        except RunError:
            if afresh:
                raise
            # A layer may have been written again since it was opened.
            return self.viewing(number, image, look, afresh=True)

    def _open(self, recorded: Recorded, name: str) -> Mosaic:
        scored = recorded.result["run"]["inputs"]
        if name not in scored:
            raise NotRecorded(f"Run {recorded.run.id} did not score an image '{name}'.")
        # As the run opened them, so that their versions can be compared.
        opener = Opener(replace(recorded.campaign.places, for_reuse=True))
        image = open_for_viewing(recorded.campaign, name, opener, scored)

        @lru_cache
        def overview(key: LayerKey) -> Overview | None:
            _, digest = recorded.overviews.get(name, {}).get(str(key), (None, None))
            return Overview.unpacked(self._history.contents([digest])[digest]) if digest else None

        return Mosaic(recorded, image, overview)


def warm_up() -> None:
    """Load the libraries and kernels that a first tile would otherwise wait for."""
    import zarr  # noqa: F401

    layers = {"predictions": {"model": np.ones((8, 8), np.uint8)}, "experts": {"expert": np.ones((8, 8), np.uint8)}}
    campaign = Campaign(classes={1: "class"}, images={"image": layers})
    for layer in open_for_viewing(campaign, "image", Opener(campaign.places)).layers.values():
        painting.paint_classes(sample(layer, Window.of((8, 8)), 1), [0])
