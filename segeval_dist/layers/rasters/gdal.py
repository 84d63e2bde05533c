"""GeoTIFF, VRT, PNG and the other raster files that GDAL reads, through rasterio."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from segeval_dist.campaign import LayerSpec
from segeval_dist.campaign.fields import number
from segeval_dist.errors import InputError
from segeval_dist.layers import geopackage
from segeval_dist.layers.geo import PIXELS, Georef
from segeval_dist.layers.rasters import pictures
from segeval_dist.layers.rasters.alpha import fourth_band_is_data
from segeval_dist.layers.rasters.class_tables import class_tables
from segeval_dist.layers.rasters.conventions import COUNTED_AXES, declared_packing
from segeval_dist.layers.rasters.gdal_files import GdalFiles, UnknownFormat
from segeval_dist.layers.rasters.raster import Packing, Pixels, Raster, Reader, refuse_large_chunk
from segeval_dist.layers.request import Request
from segeval_dist.window import Window

# GDAL decodes a PNG much faster in one go than row by row, so it is read whole up to this size.
WHOLE_PNG_VALUES = 16384**2
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_NETCDF_STARTS = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


@dataclass(frozen=True, kw_only=True)
class GdalRaster(Raster):
    files: GdalFiles
    version: str
    indexes: int | list[int]
    descriptions: tuple[str, ...]  # of all the file's bands
    alpha: int | None  # the band that holds it
    is_png: bool
    has_mask: bool
    transparent: tuple[int, ...]  # entries of the palette

    def reader(self, window: Window, stack: ExitStack) -> Reader:
        opened = stack.enter_context(self.files.opened(for_pixels=True))

        def read(part: Window) -> Pixels:
            bounds = (part.top, part.bottom), (part.left, part.right)
            with opened.guard():
                values = opened.dataset.read(self.indexes, window=bounds)
                if self.alpha:
                    return Pixels(values, opened.dataset.read(self.alpha, window=bounds) != 0)
                if self.transparent:
                    return Pixels(values, np.isin(values, self.transparent, invert=True, kind="sort"))
                if self.has_mask:
                    return Pixels(values, opened.dataset.read_masks(1, window=bounds) != 0)
            return Pixels(values)

        if not self.is_png or window.area * (self.bands or 1) > WHOLE_PNG_VALUES:
            return read
        whole = read(window)
        return lambda part: whole.part(part.within(window))

    @property
    def has_transparency(self) -> bool:
        return self.is_picture and bool(self.alpha or self.transparent or (self.is_png and self.has_mask))

    def as_four_bytes(self) -> Self | None:
        if self.alpha != 4 or self.dtype != np.uint8:
            return None
        return replace(self, indexes=[1, 2, 3, 4], bands=4, alpha=None, band_names=self.descriptions)


def is_netcdf(request: Request) -> bool:
    """A BAG is HDF5 too, but only GDAL knows where it lies."""
    return request.ending != ".bag" and request.first_bytes(4) in _NETCDF_STARTS


def is_raster(request: Request) -> bool:
    try:
        with GdalFiles.of(request.store, request.file).opened():
            return True
    except UnknownFormat:
        return False


def open_gdal(request: Request) -> GdalRaster:
    store, file, spec, wants_labels = request.store, request.file, request.spec, request.wants_labels
    files = GdalFiles.of(store, file, _geopackage_table(request))
    with files.opened() as opened, opened.guard():
        dataset, driver = opened.dataset, opened.dataset.driver
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        structure |= dataset.tags(1, ns="IMAGE_STRUCTURE") if dataset.count else {}
        if files.table and geopackage.has_jpeg_tiles(request, files.table):
            structure["COMPRESSION"] = "JPEG"
        if wants_labels and not spec.scores:
            pictures.refuse_lossy(files.name, driver, structure)
        transform = dataset.transform
        transform = files.world_file() if transform.is_identity else transform
        georef = None if transform is None else Georef(transform[:6], _crs(dataset))
        tags = pictures.read_tags(store, file, driver)
        if georef is None:
            pictures.refuse_rotated(files.name, tags)
        _refuse_unplaceable(files.name, dataset, georef, spec)
        indexes = _indexes(files.name, dataset, spec, wants_labels)
        bands = [indexes] if isinstance(indexes, int) else indexes
        first = bands[0]
        palette = dataset.colormap(first) if dataset.colorinterp[first - 1] is ColorInterp.palette else {}
        dtype = np.dtype(dataset.dtypes[first - 1].replace("complex_int16", "complex64"))
        together = dataset.count if structure.get("INTERLEAVE") == "PIXEL" else 1
        refuse_large_chunk(files.name, prod(dataset.block_shapes[first - 1]) * dtype.itemsize * together)
        descriptions = _band_names(dataset, spec)
        # Finding a VRT's version also finds its sources.
        version = files.version(driver)
        has_classes = wants_labels and isinstance(indexes, int) and not spec.probability
        raster = GdalRaster(
            name=files.name,
            shape=dataset.shape,
            dtype=dtype,
            # A PNG can only be decoded from its start.
            chunks=dataset.shape if driver == "PNG" else dataset.block_shapes[first - 1],
            georef=georef,
            bands=None if isinstance(indexes, int) else len(indexes),
            descriptions=descriptions,
            band_names=tuple(descriptions[band - 1] for band in bands),
            value_names=class_tables(files, dataset, first, tags.gdal_metadata) if has_classes else (),
            packing=_packing(dataset, bands),
            is_colour=isinstance(indexes, list) and wants_labels and not spec.scores,
            is_picture=driver == "PNG" or georef is None,
            files=files,
            version=version,
            mosaic_of=tuple(sorted(files.sources)),
            indexes=indexes,
            **_appearance(driver, int(structure.get("NBITS", 8)), palette),
            **_absence(dataset, first, palette, spec),
        )
    return raster if raster.is_colour else _without_false_alpha(raster)


def _without_false_alpha(raster: GdalRaster) -> GdalRaster:
    """For one band, or the sonar's. GDAL's own mask also ignores alpha where a file declares nodata."""
    four_bands = raster.as_four_bytes()
    if four_bands is None or not (raster.nodata or fourth_band_is_data(four_bands, are_amounts=True)):
        return raster
    return four_bands if raster.bands else replace(raster, alpha=None)


def _geopackage_table(request: Request) -> str | None:
    if request.ending == ".gpkg":
        return geopackage.choose_layer(request.name, request.spec.layer, geopackage.layer_names(request))
    if request.spec.layer is not None:
        raise InputError(f"{request.name}: `layer` does not apply to a raster file. Remove it, or choose a `band`.")
    return None


def _band_names(dataset: Any, spec: LayerSpec) -> tuple[str, ...]:
    """Their descriptions, or for scores that came from NetCDF, the codes along the axis that they were on."""
    descriptions = tuple(text or "" for text in dataset.descriptions)
    if not spec.scores or len(set(descriptions)) > 1:
        return descriptions
    for key, listed in dataset.tags().items():
        if (found := re.fullmatch("(NETCDF_DIM_(.+))_VALUES", key)) and found[2].lower() not in COUNTED_AXES:
            # A band's own tag stays true when bands are reordered, but not every tool writes one.
            own = [dataset.tags(band).get(found[1], "") for band in dataset.indexes]
            codes = own if all(own) else re.findall(r"[^\s,{}\[\]]+", listed)
            if len(set(codes)) == dataset.count:
                return tuple(code.removesuffix(".0").removesuffix(".") for code in codes)
    return descriptions


def _packing(dataset: Any, bands: list[int]) -> Packing:
    """A file that was made from NetCDF may carry CF's attributes, but GDAL's own scale and offset come first."""
    packing = declared_packing(dataset.tags(bands[0]))._replace(kind=None)
    scales, offsets = (tuple(numbers[band - 1] for band in bands) for numbers in (dataset.scales, dataset.offsets))
    stated = packing._replace(scales=scales, offsets=offsets)
    if stated.is_scaled:
        return stated
    # Tools that unpack to floats often copy the attributes as they were.
    return packing if dataset.dtypes[bands[0] - 1].startswith(("int", "uint")) else Packing()


def _refuse_unplaceable(name: str, dataset: Any, georef: Georef | None, spec: LayerSpec) -> None:
    if georef is None and (dataset.gcps[0] or dataset.rpcs) and (spec.crs or "").lower() != PIXELS:
        raise InputError(
            f"{name}: it is placed by control points, not on a regular grid. Warp it with `gdalwarp -r near`, or "
            "write `crs: pixels` if it has the other layers' very pixels."
        )
    if dataset.subdatasets:
        raise InputError(
            f"{name}: it holds {len(dataset.subdatasets)} pages or data sets. Save the one you mean by itself."
        )


def _crs(dataset: Any) -> str | None:
    return str(dataset.crs.to_wkt()) if dataset.crs else None


def _indexes(name: str, dataset: Any, spec: LayerSpec, wants_labels: bool) -> int | list[int]:
    if spec.band is not None:
        if not 1 <= spec.band <= dataset.count:
            raise InputError(f"{name}: there is no band {spec.band}. Use 1 to {dataset.count}.")
        return spec.band
    bands = [index for index, kind in enumerate(dataset.colorinterp, 1) if kind is not ColorInterp.alpha]
    if not wants_labels and len(bands) > 1:
        return bands
    # GDAL calls the last of any four 8-bit bands alpha, so bands of scores are all taken.
    if spec.scores and wants_labels:
        return list(dataset.indexes)
    if len(bands) == 1:
        return bands[0]
    if len(bands) == 3 and dataset.colorinterp[:3] == _RGB and dataset.dtypes[0] in ("uint8", "uint16"):
        return bands
    raise InputError(
        f"{name}: it has {dataset.count} bands. Choose one with `band: 1`, or write `scores: true` if there is one "
        "for each class."
    )


def _appearance(driver: str, bits: int, palette: dict[int, tuple[int, ...]]) -> dict[str, Any]:
    colours = tuple(red << 16 | green << 8 | blue for red, green, blue, _ in palette.values())
    if driver == "PNG" and bits < 8 and not palette:
        return {"greys": tuple(range(0, 256, 255 // (2**bits - 1)))}
    # GDAL gives every 1-bit TIFF a palette, which says whether 0 is black or white.
    if driver == "GTiff" and bits == 1 and set(colours) == {0, 0xFFFFFF}:
        return {"greys": tuple(colour & 255 for colour in colours)}
    return {"colours": colours}


def _absence(dataset: Any, band: int, palette: dict[int, tuple[int, ...]], spec: LayerSpec) -> dict[str, Any]:
    """How the file marks pixels without a value."""
    flags, declared = dataset.mask_flag_enums[band - 1], dataset.nodatavals[band - 1]
    # What GDAL reports as a PNG's nodata is its transparent colour.
    is_png = dataset.driver == "PNG"
    alpha = next((at for at, kind in enumerate(dataset.colorinterp, 1) if kind is ColorInterp.alpha), None)
    is_masked = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    return {
        "is_png": is_png,
        "nodata": () if declared is None or declared != declared or is_png else (number(declared),),
        "alpha": alpha if spec.uses_mask and not spec.scores and alpha != band else None,
        "has_mask": spec.uses_mask and (is_masked or (is_png and MaskFlags.nodata in flags)),
        "transparent": tuple(at for at, colour in palette.items() if is_png and spec.uses_mask and not colour[3]),
    }
