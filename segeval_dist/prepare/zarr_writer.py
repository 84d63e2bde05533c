"""Writes a layer as a checksummed Zarr array on its image's grid."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from segeval_dist.blocks.block import LayerKey
from segeval_dist.blocks.labels import NONE, Labels
from segeval_dist.campaign import Campaign
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import decode
from segeval_dist.layers.dense_layer import DenseLayer
from segeval_dist.layers.geo import Georef, parse_crs
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.raster import native_type
from segeval_dist.values import parse_colour
from segeval_dist.window import Window

CHUNK = 2048


@dataclass(frozen=True)
class Coding:
    """How labels are stored."""

    dtype: np.dtype[Any]
    nodata: int
    # The stored value of each of the campaign's classes. Without it, labels are stored as their own values.
    values: tuple[int, ...] | None = None
    legend: Mapping[int, str] | None = None
    recoded: Mapping[int, int] | None = None  # or else what is stored for each label

    def pixels(self, labels: Labels) -> Array:
        table = np.full(labels.palette.size, self.nodata, self.dtype)
        known = labels.palette[labels.palette != NONE]
        if self.recoded is not None:
            known = np.array([self.recoded.get(value, self.nodata) for value in known.tolist()])
        table[1:] = known if self.values is None else np.array(self.values, self.dtype)[known]
        return decode(labels.runs, table)


def class_coding(campaign: Campaign) -> Coding:
    classes = campaign.classes or {}
    values = tuple(int(parse_colour(code) or 0) if isinstance(code, str) else int(code) for code in classes)
    return narrowest(values, values=values, legend=dict(zip(values, classes.values(), strict=True)))


def narrowest(codes: Sequence[int], **fields: Any) -> Coding:
    taken = set(codes)
    nodata = next(value for value in chain((0, 255), count()) if value not in taken)
    dtype = np.result_type(*(np.min_scalar_type(end([nodata, *codes])) for end in (min, max)))
    return Coding(np.dtype(np.int64) if dtype.kind == "f" else dtype, nodata, **fields)


def create_array(
    path: Path,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fill: float,
    georef: Georef | None,
    attributes: dict[str, Any],
    chunk: int = CHUNK,
) -> Any:
    if georef:
        attributes = attributes | {"spatial:transform": list(georef.transform)}
        attributes |= {"proj:wkt2": parse_crs(georef.crs).to_wkt()} if georef.crs else {}
    return zarr.create_array(
        path,
        shape=shape,
        dtype=dtype,
        chunks=(*shape[:-2], min(chunk, shape[-2]), min(chunk, shape[-1])),
        fill_value=fill,
        compressors=[ZstdCodec(), Crc32cCodec()],
        dimension_names=("band", "y", "x")[-len(shape) :],
        attributes=attributes,
    )


def write_labels(runner: Runner, image: Image, key: LayerKey, coding: Coding, path: Path) -> None:
    layer, attributes = image.layers[key], dict[str, Any](nodata=coding.nodata)
    attributes |= {"classes": {str(value): name for value, name in coding.legend.items()}} if coding.legend else {}
    create_array(path, image.shape, coding.dtype, coding.nodata, image.georef, attributes)
    size = choose_sizes(replace(image, layers={key: layer}), CHUNK, None).patch
    patches = (patch for patch in Window.of(image.shape).parts(size) if layer.may_label(patch))
    with image.explaining():
        list(run_each(runner, (partial(_write_labels, layer.cut(patch), coding, path, patch) for patch in patches)))


def write_amounts(runner: Runner, image: Image, layer: RasterLayer, path: Path) -> list[float]:
    """Return the `nodata` to read it with: the source's own, else NaN for floats, else none."""
    assert isinstance(layer.legend, OpenLegend)
    dtype = native_type(layer.raster.dtype)
    # Each of a layer's tiles has its own legend.
    legend = next((part.legend for part in layer.parts() if isinstance(part, DenseLayer)), layer.legend)
    nodata = legend.storable_nodata(dtype).tolist()[:1] or ([np.nan] if dtype.kind == "f" else [])
    shape = (layer.raster.bands, *image.shape) if layer.raster.bands else image.shape
    create_array(path, shape, dtype, nodata[0] if nodata else 0, image.georef, {})
    parts = Window.of(image.shape).parts((CHUNK, CHUNK))
    list(run_each(runner, (partial(_write_amounts, layer.cut(part), nodata, path, part) for part in parts)))
    return nodata


def _write_labels(layer: Layer, coding: Coding, path: Path, patch: Window) -> None:
    array = zarr.open_array(path, mode="r+")
    with ExitStack() as stack:
        read: Callable[[Window], Labels] = layer.reader(patch, stack)
        for part in filter(layer.may_label, patch.parts((CHUNK, CHUNK))):
            array[part.slices] = coding.pixels(read(part))


def _write_amounts(layer: Layer, nodata: list[float], path: Path, part: Window) -> None:
    with ExitStack() as stack:
        values, present = layer.reader(part, stack)(part)
    if present.has_gaps and not nodata:
        raise InputError(f"{layer.name}: it has no value in part of the grid. Give it a `nodata` to write there.")
    if present.has_gaps:
        values[:, decode(present.runs) == 0] = nodata[0]
    array = zarr.open_array(path, mode="r+")
    array[..., *part.slices] = values if array.ndim == 3 else values[0]
