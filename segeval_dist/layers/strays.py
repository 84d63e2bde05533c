"""Points and polygons that lie far from every map: a lost fix, a lost minus sign, or swapped axes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import PIXELS, Georef
from segeval_dist.layers.ground import distances
from segeval_dist.layers.sources import Source, VectorSource
from segeval_dist.values import counted, some
from segeval_dist.window import Shape

FAR_METRES = 100_000


class Extent(NamedTuple):
    """The rectangle that a map covers."""

    georef: Georef
    shape: Shape


def extents_of(maps: Iterable[Source]) -> list[Extent]:
    """Of those that have a place in the world. Polygons cover their bounding box."""
    extents = []
    for source in maps:
        if not isinstance(source, VectorSource):
            extents += [Extent(source.georef, source.shape)] if source.georef else []
        elif source.crs != PIXELS and len(corners := source.features.coordinates.reshape(-1, 2)):
            (west, south), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
            box = Georef((float(width), 0.0, float(west), 0.0, float(height), float(south)), source.crs)
            extents.append(Extent(box.centred((1, 1)), (1, 1)))
    return extents


def far_features(source: VectorSource, extents: Sequence[Extent]) -> Array:
    """The features with a class that are far from every map. Polygons may run on, so they are far only if all are.

    Features that would be on the maps with x and y swapped are refused, as no layer is rightly like that.
    """
    features = source.features
    # Where only one side names a CRS, the grid has the better message.
    extents = [extent for extent in extents if (extent.georef.crs is None) == (source.crs is None)]
    chosen = source.codes[features.owners] > 0
    positions, owners = features.coordinates[chosen, :2], features.owners[chosen]
    if source.crs == PIXELS or not extents or not len(owners):
        return owners[:0]
    if not features.is_points and _are_within(positions[:: len(positions) // 16 + 1], source.crs, extents, 0).any():
        return owners[:0]
    is_near = _are_within(positions, source.crs, extents, FAR_METRES)
    if not _are_within(positions[is_near], source.crs, extents, 0).any():
        _refuse_swapped(source, positions, extents)
    return np.unique(owners[~is_near]) if features.is_points else owners[:0]


def refuse_far(source: VectorSource, far: Array, extents: Sequence[Extent]) -> None:
    if not far.size:
        return
    features = source.features
    positions = features.coordinates[np.isin(features.owners, far)]
    swapped = " They would fit with x and y swapped." * bool(
        _are_within(positions[:, ::-1], source.crs, extents, 0).all()
    )
    numbers = some([str(features.numbers[at]) for at in far.tolist()], 20)
    x, y = positions[0]
    raise InputError(
        f"{source.name}, {features.noun}{'s' if far.size > 1 else ''} {numbers}: {counted(far.size, 'point')} over "
        f"{FAR_METRES // 1000} km from every map, the first at x = {x:.10g}, y = {y:.10g}.{swapped} Look for a lost "
        "fix, a lost minus sign or a wrong `crs`, and correct or remove them. If the file also covers other surveys, "
        "write `shared: true` to leave them out."
    )


def _refuse_swapped(source: VectorSource, positions: Array, extents: Sequence[Extent]) -> None:
    if not _are_within(positions[:, ::-1], source.crs, extents, 0).any():
        return
    mend = "Export it again with the longitude or easting first"
    if axes := source.features.axes:
        mend = f"Write `x: {axes[1]}` and `y: {axes[0]}`"
    raise InputError(f"{source.name}: it misses every map, but would fit with its x and y swapped. {mend}.")


def _are_within(positions: Array, crs: str | None, extents: Sequence[Extent], metres: float) -> Array:
    is_within = np.zeros(len(positions), np.bool_)
    for georef, (height, width) in extents:
        left = np.flatnonzero(~is_within)
        if not left.size:
            break
        x, y = positions[left].T
        rows, columns = (np.nan_to_num(axis, nan=-1) for axis in georef.to_pixels(x, y, crs))
        nearest_rows, nearest_columns = rows.clip(0, height), columns.clip(0, width)
        is_outside = (nearest_rows != rows) | (nearest_columns != columns)
        is_within[left] = ~is_outside
        if metres and is_outside.any():
            nearest = georef.to_world(nearest_rows[is_outside], nearest_columns[is_outside])
            is_within[left[is_outside]] = distances(x[is_outside], y[is_outside], crs, *nearest, georef.crs) <= metres
    return is_within
