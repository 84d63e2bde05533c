"""GeoTIFF tiles that differ only in where they lie, as those of one export do.

GDAL takes milliseconds to open a file, mostly to look up its CRS. So it opens one, and the others borrow its answers.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from segeval_dist.layers.rasters.gdal import GdalRaster
from segeval_dist.layers.rasters.gdal_files import GdalFiles
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.rasters.tiff_header import TiffHeader, read_tiff_header
from segeval_dist.layers.request import Request
from segeval_dist.layers.stores.store import Store

_BANDS_TAG, _TIME_TAG, _CELL_SIZE_TAG, _TIE_POINT_TAG, _MATRIX_TAG = 277, 306, 33550, 33922, 34264


class _Example(NamedTuple):
    """A tile that GDAL has opened, and its tie point."""

    raster: GdalRaster
    x: float
    y: float


class AlikeTiles:
    """For the tiles of one layer."""

    def __init__(self) -> None:
        self._examples: dict[Hashable, _Example] = {}
        self._stems_in = cache(_count_stems)

    def open(self, request: Request, open_fully: Callable[[Request], Raster]) -> Raster:
        """`open_fully` is for a tile that has no like so far."""
        has_side_files = self._stems_in(request.store)[request.key.rpartition(".")[0].lower()] != 1
        header = None if has_side_files else read_tiff_header(request.store, request.file)
        if header is None or not _tells_all(header):
            return open_fully(request)
        column, row, _, x, y, _ = header.numbers(_TIE_POINT_TAG, "d")
        same_tags = (item for item in header.values.items() if item[0] not in (_TIME_TAG, _TIE_POINT_TAG))
        likeness = header.order, column, row, *same_tags
        if likeness in self._examples:
            return _moved(self._examples[likeness], request, x, y)
        raster = open_fully(request)
        if isinstance(raster, GdalRaster) and raster.georef is not None:
            self._examples[likeness] = _Example(raster, x, y)
        return raster


def _count_stems(folder: Store) -> Counter[str]:
    """How many of a folder's names start with each stem. `a.tif.aux.xml` counts for `a`, `a.tif` and so on."""
    names = folder.children()
    return Counter(stem for name in names for stem in accumulate(name.lower().split(".")[:-1], "{}.{}".format))


def _tells_all(header: TiffHeader) -> bool:
    """A further page may be a mask, and what four bands mean depends on their pixels."""
    has_one_tie_point = len(header.numbers(_TIE_POINT_TAG, "d")) == 6
    is_placed_plainly = has_one_tie_point and _CELL_SIZE_TAG in header.values and _MATRIX_TAG not in header.values
    return is_placed_plainly and not header.has_more_pages and header.numbers(_BANDS_TAG, "H") != (4,)


def _moved(example: _Example, request: Request, x: float, y: float) -> GdalRaster:
    """The example's raster, in another file and at another tie point."""
    raster, files = example.raster, GdalFiles.alone(request.store, request.file)
    assert raster.georef is not None
    a, b, c, d, e, f = raster.georef.transform
    georef = replace(raster.georef, transform=(a, b, x + (c - example.x), d, e, y + (f - example.y)))
    return replace(raster, name=files.name, files=files, version=files.version("GTiff"), georef=georef)
