"""One file of scores for each class, as the bands of one raster."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segeval_dist.errors import InputError
from segeval_dist.layers.geo import coincide
from segeval_dist.layers.rasters.bands import as_greys
from segeval_dist.layers.rasters.raster import Packing, Pixels, Raster, Reader
from segeval_dist.window import Window


@dataclass(frozen=True, kw_only=True)
class StackRaster(Raster):
    planes: tuple[Raster, ...]

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        readers = [plane.reader(window, stack) for plane in self.planes]

        def read(part: Window) -> Pixels:
            values, any_valid = np.empty((len(readers), *part.shape), self.dtype), np.zeros(part.shape, np.bool_)
            for band, read_plane in zip(values, readers, strict=True):
                band[...], valid, _ = read_plane(part)
                if valid is not None:
                    band[~valid] = np.nan if self.dtype.kind == "f" else 0
                any_valid |= True if valid is None else valid
            return Pixels(values, any_valid)

        return read

    def cut(self, window: Window) -> Self:
        return replace(self, planes=tuple(plane.cut(window) for plane in self.planes))

    def confirm(self) -> None:
        for plane in self.planes:
            plane.confirm()


def stack_bands(name: str, rasters: Sequence[Raster], classes: Sequence[str]) -> StackRaster:
    planes = tuple(map(as_greys, rasters))
    first = planes[0]
    for plane in planes:
        if plane.bands:
            raise InputError(f"{plane.name}: the scores of one class have one band. Save it as grey.")
        if plane.shape != first.shape or not coincide(first.shape, plane.georef, first.georef):
            raise InputError(f"{plane.name}: its cells are not those of {first.name}. Put all classes on one grid.")
        if _form(plane) != _form(first):
            raise InputError(
                f"{plane.name}: its type of number or its nodata is not that of {first.name}, so their scores cannot "
                "be compared. Save all classes in one way."
            )
    packing: Packing = first.packing._replace(
        scales=tuple(plane.packing.scales[0] for plane in planes),
        offsets=tuple(plane.packing.offsets[0] for plane in planes),
    )
    return StackRaster(
        name=name,
        shape=first.shape,
        dtype=np.result_type(*(plane.dtype for plane in planes)),
        chunks=first.chunks,
        fill=first.fill,
        nodata=first.nodata,
        georef=first.georef,
        bands=len(planes),
        band_names=tuple(classes),
        packing=packing,
        planes=planes,
    )


def _form(plane: Raster) -> tuple[Any, ...]:
    """Floats of any width can be compared, but whole numbers only with their like."""
    return plane.nodata, plane.packing.is_scaled, "float" if plane.dtype.kind == "f" else plane.dtype
