"""What an array inherits from the groups above it: the place of its level in an OME-Zarr or a GeoZarr pyramid."""

from typing import Any, NamedTuple, Self

import numpy as np

from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Georef
from segeval_dist.layers.rasters.planes import Plane
from segeval_dist.layers.rasters.zarr_nodes import Node
from segeval_dist.values import Json

_PLACING_KEYS = ("spatial:", "proj:", "crs", "spatial_ref", "grid_mapping", "coordinates", "_CRS")


class OmeLevel(NamedTuple):
    pyramid: Json
    path: str

    @classmethod
    def of(cls, array: Node, groups: list[Node]) -> Self | None:
        for group in groups:
            pyramids, path = group.ome.get("multiscales"), _path_from(group, array)
            for pyramid in pyramids if isinstance(pyramids, list) else ():
                if any(str(level["path"]) == path for level in pyramid["datasets"]):
                    return cls(pyramid, path)
        return None

    @property
    def axes(self) -> list[str]:
        return [axis["name"] if isinstance(axis, dict) else axis for axis in self.pyramid.get("axes", [])]

    def georef(self, plane: Plane) -> Georef | None:
        levels = {str(level["path"]): _steps(level) for level in self.pyramid["datasets"]}
        level, finest = levels[self.path], next(iter(levels.values()))
        if "scale" not in level:
            return None
        # A translation places the first pixel's centre. Without one, every level shares the finest one's corner.
        anchor = level if "translation" in level else finest
        sizes, corner = level["scale"], anchor.get("translation", 0) - anchor["scale"] / 2
        # The pyramid's own transformations apply after those of each level.
        whole = _steps(self.pyramid)
        sizes, corner = sizes * whole.get("scale", 1), corner * whole.get("scale", 1) + whole.get("translation", 0)
        transform = sizes[plane.columns], 0, corner[plane.columns], 0, sizes[plane.rows], corner[plane.rows]
        return Georef(tuple(map(float, transform)), None)


def inherited_attributes(array: Node, groups: list[Node]) -> Json:
    """Those that place the array. A nearer group overrides a farther one."""
    attributes: Json = {}
    for group in reversed(groups):
        attributes |= _placing(group.attributes)
        pyramid = group.attributes.get("multiscales")
        levels = {level["asset"]: level for level in pyramid.get("layout", [])} if isinstance(pyramid, dict) else {}
        for asset in levels:
            if f"{_path_from(group, array)}/".startswith(f"{asset}/"):
                attributes = _level_attributes(levels, asset, attributes)
    return _overridden(attributes, array.attributes)


def _level_attributes(levels: dict[str, Json], asset: str, whole: Json) -> Json:
    """A level of GeoZarr states its own transform, or else its scale against the level that it was made from."""
    level = levels[asset]
    if "spatial:transform" in level or "derived_from" not in level:
        return _overridden(whole, _placing(level))
    finer = _level_attributes(levels, level["derived_from"], whole)
    if "spatial:transform" not in finer or "scale" not in level.get("transform", {}):
        return finer
    (a, b, c, d, e, f), (down, across) = finer["spatial:transform"][:6], level["transform"]["scale"][-2:]
    return _overridden(finer, {"spatial:transform": [a * across, b * down, c, d * across, e * down, f]})


def _overridden(inherited: Json, nearer: Json) -> Json:
    """A shape belongs to the transform that it was stated with."""
    if "spatial:transform" in nearer:
        inherited = {key: value for key, value in inherited.items() if key != "spatial:shape"}
    return inherited | nearer


def _placing(attributes: Json) -> Json:
    return {key: value for key, value in attributes.items() if key.startswith(_PLACING_KEYS)}


def _path_from(group: Node, array: Node) -> str:
    return array.store.root.removeprefix(f"{group.store.root}/")


def _steps(holder: Json) -> dict[str, Array]:
    """The scale and the translation of an OME level or pyramid, each for every axis."""
    steps: list[Any] = holder.get("coordinateTransformations", [])
    steps = [inner for step in steps for inner in step.get("transformations", [step])]
    return {step["type"]: np.array(step[step["type"]], float) for step in steps if step.get(step["type"])}
