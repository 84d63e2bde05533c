"""The legend that a campaign gives each raster, with its rules for nodata, colours and palettes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

from segeval_dist.blocks.labels import numbered
from segeval_dist.campaign import Campaign, LayerSpec, fields
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.legend import FixedLegend, Legend, Number, OpenLegend
from segeval_dist.layers.rasters.bands import as_colours, as_scores, through_table
from segeval_dist.layers.rasters.census import take_census
from segeval_dist.layers.rasters.pictures import BLENDED, looks_blended
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.values import Value, colour, parse_colour, value_text
from segeval_dist.window import Window


@dataclass(frozen=True)
class Meanings:
    """What the campaign says that a layer's values mean, whatever its format."""

    codes: Mapping[Value, int | None] | None  # None for a value left out; no mapping at all without classes
    names: Mapping[str, int]  # which a vector file may hold instead, unless it has a legend of its own
    palette: Array
    subject: str
    blank: int

    @classmethod
    def of_classes(cls, campaign: Campaign, spec: LayerSpec) -> Self:
        labels = {name: label for label, name in enumerate((campaign.classes or {}).values(), 1)}
        legend = campaign.classes if spec.classes is None else spec.classes
        codes = None if legend is None else {value: (name and labels[name]) or None for value, name in legend.items()}
        return cls(codes, labels if spec.classes is None else {}, numbered(0, len(labels)), "class", 0)

    @classmethod
    def of_zones(cls, legend: Mapping[Value, str | None] | None) -> Self:
        """`names` are the zones. Without a legend, each value is one."""
        names = {name: code for code, name in enumerate(dict.fromkeys(filter(None, (legend or {}).values())), 1)}
        codes = None if legend is None else {value: names[name] if name else None for value, name in legend.items()}
        return cls(codes, names, numbered(1, len(names)), "zone", 0)

    @classmethod
    def of_links(cls) -> Self:
        return cls(None, {}, numbered(0, 0), "region", 0)

    @classmethod
    def of_grades(cls, campaign: Campaign, spec: LayerSpec, blank: int) -> Self:
        names = {name: code for code, name in enumerate(campaign.grades, 1)}
        codes: dict[Value, int | None] = {0: None} | {code: code for code in names.values()}
        if spec.classes is not None:
            codes = {value: campaign.grade_code(name) if name else None for value, name in spec.classes.items()}
        return cls(codes, names if spec.classes is None else {}, numbered(1, len(campaign.grades)), "grade", blank)


def interpret(raster: Raster, spec: LayerSpec, meanings: Meanings) -> tuple[Raster, Legend]:
    """The raster with one value a pixel, and the legend for those values."""
    if spec.scores and meanings.codes is not None:
        bands: dict[Number, int] = {
            band: code or meanings.blank for band, code in enumerate(meanings.codes.values(), 1)
        }
        scores = as_scores(raster, len(bands), None if spec.nodata is None else tuple(_numbers(raster, spec.nodata)))
        return scores, FixedLegend(meanings.blank, {0: meanings.blank, **bands}, meanings.palette, meanings.subject)
    raster = shown(raster, meanings.codes or {}, spec.nodata)
    given = None if spec.nodata is None else _numbers(raster, spec.nodata)
    if meanings.codes is None:
        if looks_blended(raster):
            raise InputError(f"{raster.name}: {BLENDED} If every value is meant, list them in `classes`.")
        if meanings.subject != "region":
            return raster, _open_legend(raster, spec, raster.fill)
        # Weak labels are mostly blank: a fill value is, and a 0 that nothing declares may be.
        declared = replace(raster, nodata=(*raster.nodata, *([] if raster.fill is None else [raster.fill])))
        return raster, _open_legend(declared, spec, None if declared.nodata else 0)
    codes = dict(zip(_numbers(raster, meanings.codes), meanings.codes.values(), strict=True))
    if len(codes) < len(meanings.codes):
        raise InputError(f"{raster.name}: its legend gives one colour or grey twice, in different ways. Keep one.")
    nodata = _own_nodata(raster, codes, meanings.subject) if given is None else given
    table = {value: code or meanings.blank for value, code in codes.items()} | dict.fromkeys(nodata, meanings.blank)
    return raster, FixedLegend(meanings.blank, table, meanings.palette, meanings.subject)


def as_amounts(raster: Raster, spec: LayerSpec) -> tuple[Raster, Legend]:
    if raster.greys or raster.colours:
        shades = raster.greys or [colour(rgb) for rgb in raster.colours]
        if max(shades) > 255:
            raise InputError(f"{raster.name}: it holds a palette's indices, not amounts. Save it as grey or RGB.")
        raster = through_table(raster, shades, is_colour=False)
    if spec.probability and raster.bands:
        raise InputError(f"{raster.name}: a probability map has one band. Choose it with `band`, or save it as grey.")
    return raster, _open_legend(raster, spec, raster.fill)


def _open_legend(raster: Raster, spec: LayerSpec, doubtful: Number | None) -> OpenLegend:
    if spec.nodata is not None:
        return OpenLegend(0, tuple(_numbers(raster, spec.nodata)), None)
    return OpenLegend(0, raster.nodata, None if doubtful in raster.nodata else doubtful)


def shown(raster: Raster, codes: Mapping[Value, object], nodata: Iterable[Value] | None = None) -> Raster:
    """A picture by its colours or greys, where that is how the legend speaks of it."""
    if raster.is_colour:
        return as_colours(raster)
    if raster.colours and any(isinstance(value, str) for value in codes):
        table = [colour(rgb) for rgb in raster.colours]
        # Where no other entry has its colour, the declared entry may be what the legend means.
        alone = [table[at] for at in range(len(table)) if at in raster.nodata and table.count(table[at]) == 1]
        masking = replace(raster, nodata=() if alone or nodata is not None else raster.nodata)
        return replace(through_table(masking, table, is_colour=True), nodata=tuple(alone))
    if raster.colours and any(isinstance(value, str) for value in nodata or ()):
        raise InputError(f"{raster.name}: its legend gives palette indices, so `nodata` must be one too, not a colour.")
    if raster.greys and codes.get(1) and codes.get(255):
        raise InputError(
            f"{raster.name}: it has fewer than 8 bits a pixel, so its values could be read as 0, 1, … or as greys up "
            "to 255, and the legend has both. Give the layer its own `classes`."
        )
    return through_table(raster, raster.greys, is_colour=False) if raster.greys and not codes.get(1) else raster


def _numbers(raster: Raster, values: Iterable[Value]) -> list[Number]:
    numbers = []
    for value in values:
        try:
            number: Number | None = fields.number(value)
        except ValueError:
            number = parse_colour(str(value))
        if number is None:
            raise InputError(f"{raster.name}: '{value}' is not a number or a colour, so a raster cannot hold it.")
        numbers.append(number)
    return [number for number in numbers if number == number]


def _own_nodata(raster: Raster, codes: Mapping[Number, int | None], subject: str) -> list[Number]:
    for value in raster.nodata:
        if codes.get(value):
            text = value_text(value, raster.is_colour)
            raise InputError(
                f"{raster.name}: the file declares {text} as nodata, but it is also a {subject}. Write "
                f"`nodata: {text}` if it means no {subject}, or `nodata: []` if it is one."
            )
    fill = raster.fill
    return [*raster.nodata, *([] if fill is None or fill != fill or codes.get(fill) else [fill])]


def refuse_shuffled_palettes(rasters: Iterable[Raster], codes: Iterable[Value]) -> None:
    """For palette files that are read by index with one legend: editors renumber palettes as they please."""
    for first, second in permutations([raster for raster in rasters if raster.colours], 2):
        moved = {
            index: second.colours.index(rgb)
            for index, rgb in enumerate(first.colours)
            if rgb in second.colours and second.colours[index : index + 1] != (rgb,)
        }
        if not moved:
            continue
        # Most of a palette is padding, so only entries in use count.
        used, used_too = (set(take_census(raster, Window.of(raster.shape))) for raster in (first, second))
        for index, other in moved.items():
            if index in used and other in {*used, *used_too, *codes}:
                raise InputError(
                    f"{first.name} has the colour '#{first.colours[index]:06x}' at index {index} of its palette, but "
                    f"{second.name} has it at {other}. Write the legend by colour, as in "
                    f"`classes: {{'#{first.colours[index]:06x}': rock}}`, or give each layer its own."
                )
