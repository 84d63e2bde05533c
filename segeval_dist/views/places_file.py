"""A GeoPackage of the patches that a model has wrong in its worst places, for an expert to relabel."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.errors import RunError
from segeval_dist.layers.geo import PICTURE, crs_name
from segeval_dist.result.tables import UNCLASSIFIED
from segeval_dist.views.crops import Crop
from segeval_dist.views.exhibiting import Exhibitor

PLACES_PER_MODEL, PATCHES_PER_PLACE = 50, 5
# For the expert to fill in.
BLANK_FIELDS = ("class", "grade", "note")


class Point(NamedTuple):
    image: str
    model: str
    expert: str
    row: int
    column: int
    drawn: int
    predicted: int


Feature = tuple[Any, dict[str, Any]]  # a shape in the grid's coordinates, and its fields


def write_places(runner: Runner, exhibitor: Exhibitor, points: Sequence[Point], path: Path) -> None:
    import shapely

    names, jobs = {**exhibitor.classes, NONE: UNCLASSIFIED}, exhibitor.plan.jobs
    layers: dict[tuple[str, str | None, str], list[Feature]] = defaultdict(list)

    def add(kind: str, image: str, shape: Any, drawn: int, predicted: int, **fields: Any) -> None:
        # Places are relabelled image by image. Points need another layer only for another CRS, or for none.
        crs = georef.crs if (georef := jobs[image].image.georef) else None
        fields = {"image": image, **fields, "expert_class": names[drawn], "model_class": names[predicted]}
        layers[kind, crs, crs_name(crs) if crs and kind == "points" else image].append((shape, fields))

    places = list(exhibitor.worst(runner, PLACES_PER_MODEL))
    ranks: dict[str | None, int] = defaultdict(int)
    for (crop, _), patches in zip(places, run_each(runner, (partial(_patches, own) for own, _ in places)), strict=True):
        ranks[crop.model] += 1
        for shape, drawn, predicted, pixels in patches:
            fields = {"model": crop.model, "place": ranks[crop.model], "pixels": pixels}
            add("places", crop.image.name, shape, drawn, predicted, **fields)
    for image, model, expert, row, column, drawn, predicted in points:
        shape = shapely.Point((jobs[image].image.georef or PICTURE).to_world(row + 0.5, column + 0.5))
        add("points", image, shape, drawn, predicted, model=model, expert=expert)
    taken: Counter[str] = Counter()
    for (kind, crs, label), features in layers.items():
        # A GeoPackage does not tell names apart by their case.
        taken[(name := f"{kind} {label}").lower()] += 1
        _write_layer(path, name + f" ({taken[name.lower()]})" * (taken[name.lower()] > 1), crs, features)


def _patches(crop: Crop) -> list[tuple[Any, int, int, int]]:
    """The largest: each one's shape, the experts' class, the model's, and its pixels."""
    import shapely
    from rasterio.features import shapes

    majority = crop.majority()
    kinds, numbers = np.unique(np.array([majority, crop.predicted]).reshape(2, -1), axis=1, return_inverse=True)
    outlines = shapes(numbers.reshape(majority.shape).astype(np.int32), majority != NONE)
    found = sorted(((shapely.geometry.shape(own), int(kind)) for own, kind in outlines), key=lambda own: -own[0].area)
    georef = (crop.image.georef or PICTURE).shifted(*crop.window[:2]).coarsened(crop.step)

    def placed(shape: Any) -> Any:
        return shapely.transform(shape, lambda corners: np.column_stack(georef.to_world(*corners.T[::-1])))

    largest = found[:PATCHES_PER_PLACE]
    return [(placed(shape), *kinds[:, kind].tolist(), round(shape.area) * crop.step**2) for shape, kind in largest]


def _write_layer(path: Path, name: str, crs: str | None, features: Sequence[Feature]) -> None:
    import warnings

    import pyogrio.raw
    import shapely

    shapes, rows = zip(*features, strict=True)
    columns = {
        key: np.array([row[key] for row in rows], int if isinstance(own, int) else object)
        for key, own in rows[0].items()
    }
    columns |= {key: np.full(len(rows), None, object) for key in BLANK_FIELDS}
    options = {"layer": name, "crs": crs, "geometry_type": shapes[0].geom_type, "dataset_options": {"VERSION": "1.2"}}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(str(path), shapely.to_wkb(shapes), list(columns.values()), list(columns), **options)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise RunError(f"{path.name} could not be written ({error}). Check the disk.") from None
