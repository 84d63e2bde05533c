"""What a file holds, before any legend explains it."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from segeval_dist.campaign import LayerSpec
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError
from segeval_dist.layers.legends import shown
from segeval_dist.layers.opener import Opened, Tiles
from segeval_dist.layers.rasters.packing import unpack
from segeval_dist.layers.rasters.pictures import BLENDED, looks_blended
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.spelling import distinct_names
from segeval_dist.layers.vectors.features import Features
from segeval_dist.prepare.patches import census_of
from segeval_dist.values import COLOUR_FLAG, Value, folded, parse_colour, value_text
from segeval_dist.window import Window

_SAMPLE = (1024, 1024)


@dataclass(frozen=True)
class Contents:
    values: list[Value] = field(default_factory=list)  # sorted, without nodata; colours are written as text
    fill: Value | None = None  # a fill value that occurs, and may or may not be a class
    names: dict[Value, str] = field(default_factory=dict)  # that the file gives to those of its values

    @property
    def named(self) -> list[str]:
        """The values as text, if any of them is text."""
        return [str(value) for value in self.values] if any(isinstance(value, str) for value in self.values) else []


def contents_of(data: Opened, spec: LayerSpec, runner: Runner, only_named: bool = False) -> Contents:
    """With `only_named`, a raster of plain numbers is not read."""
    if isinstance(data, Features):
        absent = set(map(folded, spec.nodata or ()))
        values = (value for value in data.values(spec.field) if value is not None and folded(value) not in absent)
        found, names = in_order(distinct_names(values)), data.names_of_codes(spec.field)
        return Contents(found, names={value: names[value] for value in found if value in names})
    if isinstance(data, Tiles):
        parts = [_of_raster(raster, spec, runner, only_named) for raster in data.rasters]
        return Contents(in_order(list({value for part in parts for value in part.values})))
    return _of_raster(data, spec, runner, only_named)


def _of_raster(stored: Raster, spec: LayerSpec, runner: Runner, only_named: bool) -> Contents:
    raster = shown(unpack(stored, None, holds_classes=True, holds_probabilities=False, scale=None)[0], {})
    if only_named and not raster.is_colour:
        return Contents()
    if looks_blended(raster):
        raise InputError(f"{raster.name}: {BLENDED}")
    nodata = (
        raster.nodata if spec.nodata is None else [parse_colour(v) if isinstance(v, str) else v for v in spec.nodata]
    )
    numbers = [value for value in census_of(raster, runner) if not isinstance(value, str) and value not in nodata]
    names = raster.value_names[0] if raster.value_names else {}
    fill = raster.fill if raster.fill in numbers and raster.fill not in names and spec.nodata is None else None
    values = [
        value_text(value, True).strip("'") if raster.is_colour and value >= COLOUR_FLAG else value
        for value in numbers
        if value != fill
    ]
    return Contents(in_order(values), fill, {value: name for value, name in names.items() if value in numbers})


def holds_shares(raster: Raster) -> bool:
    """Whether the bands add up to one whole at each pixel, as one-hot labels and a softmax do."""
    whole = Window.of(raster.shape)
    with ExitStack() as stack:
        read = raster.reader(whole, stack)
        for part in whole.parts(_SAMPLE):
            values = read(part).values.astype(np.float64)
            sums = values.sum(axis=0)[~np.isin(values, raster.nodata).all(axis=0)]
            if (sums := sums[sums > 0]).size:
                return any(np.abs(sums / total - 1).max() < 0.05 for total in (1, 100, 255, 10_000, 65_535))
    return False


def in_order(values: list[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (isinstance(value, str), folded(value), value))
