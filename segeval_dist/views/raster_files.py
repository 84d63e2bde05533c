"""Rasters that a GIS opens, written window by window: Cloud Optimized GeoTIFF, and multiscale Zarr."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from segeval_dist.colours import rgb
from segeval_dist.errors import RunError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.geo import Georef, parse_crs
from segeval_dist.window import Shape, Window

TILE = 512
CHUNK = 1024
GDAL_CACHE_BYTES = 64 << 20

Write = Callable[[Window, Array], None]


@dataclass(frozen=True)
class Layout:
    shape: Shape
    dtype: np.dtype[Any]
    nodata: float
    georef: Georef | None
    colours: Mapping[int, str] | None = None


def open_map(path: Path, layout: Layout) -> AbstractContextManager[Write]:
    return open_cog(path, layout) if path.suffix == ".tif" else open_pyramid(path, layout)


@contextmanager
def open_cog(path: Path, layout: Layout) -> Iterator[Write]:
    """GDAL makes one only as a copy, so the windows go into a plain GeoTIFF first."""
    import rasterio
    import rasterio.shutil
    from affine import Affine
    from rasterio._err import CPLE_BaseError

    (height, width), georef, draft = layout.shape, layout.georef, path.with_suffix(".draft")
    profile = {"height": height, "width": width, "count": 1, "dtype": layout.dtype, "nodata": layout.nodata}
    profile |= {"crs": georef.crs, "transform": Affine(*georef.transform)} if georef else {}
    options = {"sparse_ok": True, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    tiles = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "zstd", "zstd_level": 1}
    written: dict[Window, int] = {}

    def write(part: Window, pixels: Array) -> None:
        file.write(pixels, 1, window=(part[::2], part[1::2]))
        written[part] = _checksum(np.asarray(pixels, layout.dtype))

    try:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
            with rasterio.open(draft, "w", driver="GTiff", **profile, **tiles, **options) as file:
                if layout.colours and layout.dtype.itemsize <= 2:
                    file.write_colormap(1, {value: rgb(colour) for value, colour in layout.colours.items()})
                yield write
            final = {"compress": "deflate", "level": 2, "resampling": "nearest", "blocksize": TILE}
            rasterio.shutil.copy(draft, path, driver="COG", **final, **options)
            # GDAL says nothing if the disk fills up as it closes a file.
            with rasterio.open(path, num_threads="all_cpus") as copy:
                if any(_checksum(copy.read(1, window=(at[::2], at[1::2]))) != own for at, own in written.items()):
                    raise rasterio.errors.RasterioError("it does not read back as it was written")
    except (rasterio.errors.RasterioError, CPLE_BaseError) as error:
        raise RunError(f"{path.name} could not be written ({error.__cause__ or error}). Check the disk.") from None
    draft.unlink()


def _checksum(pixels: Array) -> int:
    # NaN has many spellings.
    return zlib.crc32(np.ascontiguousarray(np.fmax(pixels, -np.inf) if pixels.dtype.kind == "f" else pixels).data)


@contextmanager
def open_pyramid(path: Path, layout: Layout) -> Iterator[Write]:
    """A group for each level, as xarray writes one. It is Zarr 2, which every GDAL with Zarr reads."""
    import zarr

    levels = range((-(-max(layout.shape) // TILE) - 1).bit_length() + 1)
    attributes = {"multiscales": [{"datasets": [{"path": str(level)} for level in levels], "type": "nearest"}]}
    root = zarr.create_group(path, zarr_format=2, attributes=attributes)
    arrays = [_create_level(root.create_group(str(level)), layout, 1 << level) for level in levels]
    written: set[tuple[int, int]] = set()

    def write(window: Window, pixels: Array) -> None:
        arrays[0][window.slices] = pixels
        written.update(window.coarsened((CHUNK, CHUNK)).cells())

    yield write
    for finer, coarser in zip(arrays, arrays[1:], strict=False):  # noqa: RUF007
        written = {(row // 2, column // 2) for row, column in written}
        for row, column in written:
            chunk = Window.of((CHUNK, CHUNK)).shifted(row * CHUNK, column * CHUNK)
            coarser[chunk.slices] = finer[Window(*(2 * side for side in chunk)).slices][::2, ::2]
    zarr.consolidate_metadata(path)
    path.with_suffix(".vrt").write_bytes(_virtual(path.name, layout, len(arrays)))


def _virtual(pyramid: str, layout: Layout, levels: int) -> bytes:
    """A VRT of it. To a GIS, the levels themselves are separate rasters without a style."""
    from rasterio.dtypes import dtype_rev, typename_fwd

    root = Element("VRTDataset", rasterYSize=str(layout.shape[0]), rasterXSize=str(layout.shape[1]))
    if georef := layout.georef:
        a, b, c, d, e, f = georef.transform
        SubElement(root, "GeoTransform").text = ", ".join(map(repr, (c, a, b, f, d, e)))
        if georef.crs:
            SubElement(root, "SRS").text = parse_crs(georef.crs).to_wkt()
    band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[layout.dtype.name]], band="1")
    SubElement(band, "NoDataValue").text = str(layout.nodata)
    for level in range(levels):
        source = SubElement(band, "Overview" if level else "SimpleSource")
        SubElement(source, "SourceFilename", relativeToVRT="1").text = f"{pyramid}/{level}/map"
        SubElement(source, "SourceBand").text = "1"
    return bytes(tostring(root, "utf-8"))


def _create_level(group: Any, layout: Layout, scale: int) -> Any:
    shape, attributes = Window.of(layout.shape).coarsened((scale, scale)).shape, {"_ARRAY_DIMENSIONS": ["y", "x"]}
    if georef := layout.georef and layout.georef.coarsened(scale):
        attributes |= _write_coordinates(group, georef, shape)
    return group.create_array(
        "map",
        shape=shape,
        dtype=layout.dtype,
        chunks=(min(CHUNK, shape[0]), min(CHUNK, shape[1])),
        fill_value=layout.nodata,
        compressors={"id": "zstd", "level": 1, "checksum": True},
        attributes=attributes,
    )


def _write_coordinates(group: Any, georef: Georef, shape: Shape) -> dict[str, Any]:
    """Returns the attributes that point the map at them."""
    a, b, c, d, e, f = georef.transform
    wkt = georef.crs and parse_crs(georef.crs).to_wkt()
    mapping = {"GeoTransform": " ".join(map(repr, (c, a, b, f, d, e)))} | ({"crs_wkt": wkt} if wkt else {})
    arrays: dict[str, Any] = {"spatial_ref": (np.zeros((), np.int8), mapping | {"_ARRAY_DIMENSIONS": []})}
    if b == d == 0:
        for axis, centres in (("x", c + a * (np.arange(shape[1]) + 0.5)), ("y", f + e * (np.arange(shape[0]) + 0.5))):
            arrays[axis] = centres, {"_ARRAY_DIMENSIONS": [axis], "axis": axis.upper()}
    for name, (values, attributes) in arrays.items():
        group.create_array(
            name, data=values, fill_value=None, attributes=attributes, config={"write_empty_chunks": True}
        )
    return {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"} | ({"_CRS": {"wkt": wkt}} if wkt else {})
