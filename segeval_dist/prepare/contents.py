"""The distinct values of a file that no legend explains yet."""

from dataclasses import dataclass, field

from segeval_dist.campaign import LayerSpec
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError
from segeval_dist.layers.legends import shown
from segeval_dist.layers.rasters.pictures import BLENDED, looks_blended
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.vectors.features import Features
from segeval_dist.prepare.patches import census_of
from segeval_dist.values import COLOUR_FLAG, Value, folded, parse_colour, value_text


@dataclass(frozen=True)
class Contents:
    values: list[Value] = field(default_factory=list)  # sorted, without nodata; colours are written as text
    fill: Value | None = None  # a fill value that occurs, and may or may not be a class

    @property
    def named(self) -> list[str]:
        """The values as text, if any of them is text."""
        return [str(value) for value in self.values] if any(isinstance(value, str) for value in self.values) else []


def contents_of(data: Raster | Features, spec: LayerSpec, runner: Runner, only_named: bool = False) -> Contents:
    """With `only_named`, a raster of plain numbers is not read."""
    if isinstance(data, Features):
        absent = {None, *map(folded, spec.nodata or ())}
        spellings = {folded(value): value for value in reversed(data.values(spec.field)) if value is not None}
        return Contents(in_order([value for key, value in spellings.items() if key not in absent]))
    raster = shown(data, {})
    if only_named and not raster.is_colour:
        return Contents()
    if looks_blended(raster):
        raise InputError(f"{raster.name}: {BLENDED}")
    nodata = (
        raster.nodata if spec.nodata is None else [parse_colour(v) if isinstance(v, str) else v for v in spec.nodata]
    )
    numbers = [value for value in census_of(raster, runner) if not isinstance(value, str) and value not in nodata]
    fill = raster.fill if raster.fill in numbers and spec.nodata is None else None
    values = [
        value_text(value, True).strip("'") if raster.is_colour and value >= COLOUR_FLAG else value
        for value in numbers
        if value != fill
    ]
    return Contents(in_order(values), fill)


def in_order(values: list[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (isinstance(value, str), folded(value)))
