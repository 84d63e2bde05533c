"""Writes a layer as a checksummed Zarr array on its image's grid."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from segeval_dist.blocks.block import LayerKey
from segeval_dist.blocks.labels import NONE, Labels
from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import lengths
from segeval_dist.layers.geo import Georef, parse_crs
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.raster_layer import OutsideLegend
from segeval_dist.layers.rasters.warped import WarpedRaster
from segeval_dist.window import Shape, Window

CHUNK = 2048


@dataclass(frozen=True)
class Coding:
    """How labels are stored."""

    dtype: np.dtype[Any]
    nodata: int
    # The stored value of each of the campaign's classes. Without it, labels are stored as their own values.
    values: tuple[int, ...] | None = None
    legend: Mapping[int, str] | None = None

    def pixels(self, labels: Labels, shape: Shape) -> Array:
        table = np.full(labels.palette.size, self.nodata, self.dtype)
        known = labels.palette[labels.palette != NONE]
        table[1:] = known if self.values is None else np.array(self.values, self.dtype)[known]
        return np.asarray(table[labels.runs.codes].repeat(lengths(labels.runs)).reshape(shape))


def create_array(
    path: Path,
    shape: Shape,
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
        chunks=(min(chunk, shape[0]), min(chunk, shape[1])),
        fill_value=fill,
        compressors=[ZstdCodec(), Crc32cCodec()],
        dimension_names=("y", "x"),
        attributes=attributes,
    )


def write_labels(runner: Runner, image: Image, key: LayerKey, coding: Coding, path: Path) -> None:
    layer, attributes = image.layers[key], dict[str, Any](nodata=coding.nodata)
    attributes |= {"classes": {str(value): name for value, name in coding.legend.items()}} if coding.legend else {}
    create_array(path, image.shape, coding.dtype, coding.nodata, image.georef, attributes)
    size = choose_sizes(replace(image, layers={key: layer}), CHUNK, None).patch
    patches = (patch for patch in Window.of(image.shape).parts(size) if layer.may_label(patch))
    try:
        list(run_each(runner, (partial(_write_labels, layer.cut(patch), coding, path, patch) for patch in patches)))
    except OutsideLegend as error:
        raise image.explain(error) from None


def write_sonar(runner: Runner, image: Image, sonar: WarpedRaster, path: Path) -> None:
    fill = sonar.nodata[0] if sonar.nodata else np.nan if sonar.dtype.kind == "f" else 0
    dtype = sonar.dtype.newbyteorder("=")
    create_array(path, image.shape, dtype, fill, image.georef, {"nodata": fill} if sonar.nodata else {})
    parts = Window.of(image.shape).parts((CHUNK, CHUNK))
    list(run_each(runner, (partial(_write_sonar, sonar.cut(part), fill, path, part) for part in parts)))


def _write_labels(layer: Layer, coding: Coding, path: Path, patch: Window) -> None:
    array = zarr.open_array(path, mode="r+")
    with ExitStack() as stack:
        read: Callable[[Window], Labels] = layer.reader(patch, stack)
        for part in filter(layer.may_label, patch.parts((CHUNK, CHUNK))):
            array[part.slices] = coding.pixels(read(part), part.shape)


def _write_sonar(sonar: WarpedRaster, fill: float, path: Path, part: Window) -> None:
    with ExitStack() as stack:
        values, valid = sonar.reader(part, stack)(part)
    zarr.open_array(path, mode="r+")[part.slices] = values if valid is None else np.where(valid, values, fill)
