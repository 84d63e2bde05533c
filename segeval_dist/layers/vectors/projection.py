"""Features in the pixels of a grid."""

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import TOLERANCE, Georef, same_crs
from segeval_dist.layers.vectors.features import Features

# An edge that is straight in one CRS bends in another. It is halved until its pieces follow the bend.
MOST_HALVINGS = 14


def to_pixels(features: Features, chosen: Array, grid: Georef, crs: str | None) -> tuple[Array, Array]:
    """The chosen features' coordinates as rows and columns, in place of x and y, and the feature of each."""
    kept = chosen[features.owners]
    world, owners = features.coordinates[kept], features.owners[kept]

    def project(points: Array) -> Array:
        x, y = points.reshape(-1, 2).T
        pixels = np.column_stack(grid.to_pixels(x, y, crs)).reshape(points.shape)
        if not (np.abs(pixels) < 2**40).all():
            raise InputError(
                f"{features.name}: some of its coordinates cannot be placed on the grid, so its CRS is not the one "
                "that they are in. Give the right one as `crs`."
            )
        return pixels

    pixels = project(world)
    if features.is_points or same_crs(crs, grid.crs):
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
