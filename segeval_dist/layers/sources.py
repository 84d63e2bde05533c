"""A layer that is open and understood, but not yet on a grid."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Self

from segeval_dist.campaign import LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import PIXELS, Georef, stated_crs
from segeval_dist.layers.legend import Legend
from segeval_dist.layers.legends import Meanings, as_amounts, as_mask, interpret
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.stores.store import Store
from segeval_dist.layers.vectors.features import Features, translate
from segeval_dist.window import Shape


@dataclass(frozen=True, kw_only=True)
class GriddedSource:
    """One that has cells of its own."""

    name: str
    shape: Shape
    georef: Georef | None
    offset: tuple[int, int] | None
    accepts_any_datum: bool = False

    @property
    def crs(self) -> str | None:
        return self.georef.crs if self.georef else None

    def following(self, expert: Source) -> Self:
        """An expert's further layer lies where the expert does, if it has the same shape and no place of its own."""
        if self.georef or self.offset or not isinstance(expert, GriddedSource) or expert.shape != self.shape:
            return self
        return replace(self, georef=expert.georef, offset=expert.offset, accepts_any_datum=expert.accepts_any_datum)


@dataclass(frozen=True, kw_only=True)
class RasterSource(GriddedSource):
    raster: Raster
    legend: Legend

    @classmethod
    def of(cls, raster: Raster, spec: LayerSpec, meanings: Meanings | None, mask_of: str | None = None) -> Self:
        """The sonar and a probability map hold amounts, and have no meanings. `mask_of` is the class of a mask."""
        georef = _placed(raster, spec)
        if meanings is None:
            raster, legend = as_amounts(raster, spec)
        elif mask_of is None:
            raster, legend = interpret(raster, spec, meanings)
        else:
            raster, legend = as_mask(raster, spec, meanings, mask_of)
        return cls(
            name=raster.name,
            shape=raster.shape,
            georef=georef,
            offset=spec.offset,
            accepts_any_datum=spec.datum_shift == "none",
            raster=raster,
            legend=legend,
        )


@dataclass(frozen=True, kw_only=True)
class TiledSource(GriddedSource):
    """Several rasters that are one layer. Its own cells are those of its finest tile, extended to cover them all."""

    tiles: tuple[RasterSource, ...]
    meanings: Meanings | None
    store: Store | None  # that holds them, if it is remote
    is_by_class: bool  # each raster is the mask of one class


@dataclass(frozen=True)
class VectorSource:
    features: Features
    crs: str | None
    codes: Array  # of each feature; 0 where it has none
    meanings: Meanings
    palette: Array
    accepts_any_datum: bool = False

    @property
    def name(self) -> str:
        return self.features.name

    @classmethod
    def of(cls, features: Features, spec: LayerSpec, meanings: Meanings) -> Self:
        codes, palette = translate(features, spec, meanings)
        crs = stated_crs(features.name, spec.crs) or features.crs
        return cls(features, crs, codes, meanings, palette, spec.datum_shift == "none")


Gridded = RasterSource | TiledSource
Source = RasterSource | TiledSource | VectorSource


def rasters_of(source: Source) -> tuple[RasterSource, ...]:
    if isinstance(source, VectorSource):
        return ()
    return source.tiles if isinstance(source, TiledSource) else (source,)


def _placed(raster: Raster, spec: LayerSpec) -> Georef | None:
    georef, crs = raster.georef, stated_crs(raster.name, spec.crs)
    if crs == PIXELS or (georef is None and crs is None):
        return None
    if georef is None:
        raise InputError(
            f"{raster.name}: it has no coordinates for `crs` to apply to. Remove `crs`, or add a world file."
        )
    a, b, _, d, e, _ = georef.transform
    if not all(map(isfinite, georef.transform)) or a * e == b * d:
        raise InputError(f"{raster.name}: its cells have no size. Correct its coordinates, or write `crs: pixels`.")
    return Georef(georef.transform, crs or georef.crs).centred(raster.shape)
