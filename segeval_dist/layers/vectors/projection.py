"""Features in the pixels of a grid."""

from dataclasses import replace

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import TOLERANCE, Georef, convert, same_crs
from segeval_dist.layers.vectors.features import Features

# An edge that is straight in one CRS bends in another. It is halved until its pieces follow the bend.
MOST_HALVINGS = 14


def to_pixels(features: Features, chosen: Array, grid: Georef, crs: str | None) -> tuple[Array, Array]:
    """The chosen features' coordinates as rows and columns, in place of x and y, and the feature of each."""
    kept = chosen[features.owners]
    world, owners = features.coordinates[kept], features.owners[kept]
    if features.is_points:
        # A point that cannot be converted is far from the grid, which the caller sees.
        return np.column_stack(grid.to_pixels(world[:, 0], world[:, 1], crs)), owners
    is_torn = np.isin(owners, owners[_cross_the_far_side(world, grid, crs)])
    if not is_torn.any():
        return _edges_to_pixels(features.name, world, owners, grid, crs)
    # Bringing each corner nearest to the grid would turn these polygons inside out, so they stay as they are written.
    whole = _edges_to_pixels(features.name, world[~is_torn], owners[~is_torn], grid, crs)
    torn = _edges_to_pixels(features.name, world[is_torn], owners[is_torn], replace(grid, middle=None), crs)
    return np.concatenate([whole[0], torn[0]]), np.concatenate([whole[1], torn[1]])


def round_the_globe(
    features: Features, chosen: Array, grid: Georef, crs: str | None, width: int
) -> tuple[Array, Array]:
    """As `to_pixels`, for polygons on a grid whose ends meet. One that lies across the join is put at both ends."""
    x, y = features.coordinates[chosen[features.owners]][:1, :2].T
    (middle,), _ = convert(x, y, crs, grid.crs)
    edges, owners = to_pixels(features, chosen, replace(grid, middle=float(middle)), crs)
    copies = []
    for turns in (-1, 0, 1):
        moved = edges + np.array([0, 1, 0, 1]) * turns * width
        reach_start, reach_end = owners[moved[:, 1] > 0], owners[moved[:, 1] < width]
        is_on_grid = np.isin(owners, np.intersect1d(reach_start, reach_end))
        copies.append((moved[is_on_grid], owners[is_on_grid]))
    return np.concatenate([moved for moved, _ in copies]), np.concatenate([of for _, of in copies])


def _cross_the_far_side(edges: Array, grid: Georef, crs: str | None) -> Array:
    """Whether each edge crosses the meridian on the other side of the globe from the grid."""
    if not grid.is_periodic:
        return np.zeros(len(edges), np.bool_)
    x, _ = convert(edges[:, ::2].ravel(), edges[:, 1::2].ravel(), crs, grid.crs)
    turned = (x + grid.turns(x)).reshape(-1, 2)
    with np.errstate(invalid="ignore"):
        lengths, turned_lengths = np.ptp(x.reshape(-1, 2), axis=1), np.ptp(turned, axis=1)
    has_changed = ~np.isclose(lengths, turned_lengths, atol=1e-6)
    # In the grid's own CRS an edge is as long as it is written. From another, it is the shorter way round.
    return np.asarray(has_changed if same_crs(crs, grid.crs) else has_changed & (turned_lengths > lengths))


def _edges_to_pixels(name: str, world: Array, owners: Array, grid: Georef, crs: str | None) -> tuple[Array, Array]:
    def project(points: Array) -> Array:
        x, y = points.reshape(-1, 2).T
        pixels = np.column_stack(grid.to_pixels(x, y, crs)).reshape(points.shape)
        if not (np.abs(pixels) < 2**40).all():
            raise InputError(
                f"{name}: some of its coordinates cannot be placed on the grid, so its CRS is not the one "
                "that they are in. Give the right one as `crs`."
            )
        return pixels

    pixels = project(world)
    if same_crs(crs, grid.crs):
        return pixels, owners
    done = []
    for _ in range(MOST_HALVINGS):
        middle = (world[:, :2] + world[:, 2:]) / 2
        centre = project(middle)
        along, aside = pixels[:, 2:] - pixels[:, :2], centre - (pixels[:, :2] + pixels[:, 2:]) / 2
        bent = np.abs(along[:, 0] * aside[:, 1] - along[:, 1] * aside[:, 0]) > np.hypot(*along.T) * TOLERANCE / 10
        done.append((pixels[~bent], owners[~bent]))
        world, pixels = _halves(world[bent], middle[bent]), _halves(pixels[bent], centre[bent])
        owners = np.tile(owners[bent], 2)
        if not len(owners):
            break
    edges, of = zip(*done, (pixels, owners), strict=True)
    return np.concatenate(edges), np.concatenate(of)


def _halves(edges: Array, middles: Array) -> Array:
    return np.vstack([np.hstack([edges[:, :2], middles]), np.hstack([middles, edges[:, 2:]])])
