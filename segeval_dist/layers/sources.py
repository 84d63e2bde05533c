"""A layer that is open and understood, but not yet on a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Georef, parse_crs
from segeval_dist.layers.legend import Legend
from segeval_dist.layers.legends import Meanings, as_amounts, interpret
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.vectors.features import Features, translate

# As a `crs`: positions are columns and rows, whatever the file says.
PIXELS = "pixels"


@dataclass(frozen=True)
class RasterSource:
    raster: Raster
    legend: Legend
    georef: Georef | None
    offset: tuple[int, int] | None

    @property
    def name(self) -> str:
        return self.raster.name

    @property
    def crs(self) -> str | None:
        return self.georef.crs if self.georef else None

    @classmethod
    def of(cls, raster: Raster, spec: LayerSpec, meanings: Meanings | None) -> Self:
        """The sonar and a probability map hold amounts, and have no meanings."""
        georef, crs = raster.georef, stated_crs(raster.name, spec.crs)
        if crs and crs != PIXELS and georef is None:
            raise InputError(
                f"{raster.name}: it has no coordinates for `crs` to apply to. Remove `crs`, or add a world file."
            )
        if crs and georef:
            georef = None if crs == PIXELS else replace(georef, crs=crs)
        if georef and not (
            np.isfinite(georef.transform).all() and np.linalg.det(np.reshape(georef.transform, (2, 3))[:, :2])
        ):
            raise InputError(f"{raster.name}: its cells have no size. Correct its coordinates, or write `crs: pixels`.")
        if meanings is None:
            return cls(*as_amounts(raster, spec), georef, spec.offset)
        return cls(*interpret(raster, spec, meanings), georef, spec.offset)

    def following(self, expert: "Source") -> Self:
        """An expert's further layer lies where the expert does, if it has the same shape and no place of its own."""
        if (
            self.georef
            or self.offset
            or not isinstance(expert, RasterSource)
            or expert.raster.shape != self.raster.shape
        ):
            return self
        return replace(self, georef=expert.georef, offset=expert.offset)


@dataclass(frozen=True)
class VectorSource:
    features: Features
    crs: str | None
    codes: Array  # of each feature; 0 where it has none
    meanings: Meanings
    palette: Array

    @property
    def name(self) -> str:
        return self.features.name

    @classmethod
    def of(cls, features: Features, spec: LayerSpec, meanings: Meanings) -> Self:
        codes, palette = translate(features, spec, meanings)
        return cls(features, stated_crs(features.name, spec.crs) or features.crs, codes, meanings, palette)


Source = RasterSource | VectorSource


def stated_crs(name: str, crs: str | None) -> str | None:
    if crs is None or crs.lower() == PIXELS:
        return crs and PIXELS
    crs = f"EPSG:{crs}" if crs.isdigit() else crs
    try:
        parse_crs(crs)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return crs
