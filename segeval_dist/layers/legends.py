"""The legend that a campaign gives each raster, with its rules for names, nodata, colours and palettes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segeval_dist.blocks.labels import NONE, numbered
from segeval_dist.campaign import Campaign, LayerSpec, fields
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.declared_names import Codes, band_codes, codes_by_name, codes_of_bands, has_a_band_for_each
from segeval_dist.layers.legend import FixedLegend, Legend, MaskLegend, Number, OpenLegend
from segeval_dist.layers.rasters.alpha import fourth_band_is_data
from segeval_dist.layers.rasters.bands import as_colours, as_greys, as_scores, through_table
from segeval_dist.layers.rasters.packing import unpack
from segeval_dist.layers.rasters.pictures import BLENDED, is_black_on_transparent, looks_blended
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.values import Value, colour, parse_colour, value_text


@dataclass(frozen=True)
class Meanings:
    """What the campaign says that a layer's values mean, whatever its format."""

    codes: Codes | None  # None for a value left out; no mapping at all without classes
    names: Mapping[str, int]  # which a file may hold instead, unless it has a legend of its own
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
    is_of_scores = spec.scores
    if raster.is_colour and has_a_band_for_each((bands := raster.as_four_bytes() or raster), meanings.names):
        raster, is_of_scores = replace(bands, is_colour=False), True
    raster, given = _unpacked(raster, spec, holds_classes=not is_of_scores)
    if is_of_scores:
        return _highest_score(raster, spec, meanings, given)
    if meanings.codes is None:
        return _as_found(shown(raster, {}, spec.nodata), meanings.subject, given)
    wanted = codes_by_name(raster.value_names if spec.classes is None else (), meanings.codes, meanings.names)
    raster = shown(raster, wanted, spec.nodata)
    codes = dict(zip(_numbers(raster, wanted), wanted.values(), strict=True))
    if len(codes) < len(wanted):
        raise InputError(f"{raster.name}: its legend gives one colour or grey twice, in different ways. Keep one.")
    nodata = _own_nodata(raster, codes, meanings.subject) if given is None else given
    table = {value: code or meanings.blank for value, code in codes.items()} | dict.fromkeys(nodata, meanings.blank)
    left_out = tuple(value for value, code in codes.items() if code is None and value not in (given or ()))
    return raster, FixedLegend(meanings.blank, table, meanings.palette, meanings.subject, left_out)


def as_mask(raster: Raster, spec: LayerSpec, meanings: Meanings, name: str) -> tuple[Raster, Legend]:
    """For the file of one class, which has that class wherever it is not 0."""
    has_transparency = raster.has_transparency
    raster, given = _unpacked(raster, spec, holds_classes=True)
    raster = as_colours(raster) if raster.is_colour else raster
    nodata = raster.nodata if given is None else tuple(given)
    is_painted_black = has_transparency and is_black_on_transparent(raster)
    return raster, MaskLegend(0, meanings.names[name], meanings.palette, nodata, is_painted_black)


def as_amounts(raster: Raster, spec: LayerSpec) -> tuple[Raster, Legend]:
    """For the sonar, or a probability map."""
    raster, given = _unpacked(as_greys(raster), spec, holds_classes=False)
    if spec.probability and raster.bands:
        raise InputError(f"{raster.name}: a probability map has one band. Choose it with `band`, or save it as grey.")
    # True and false are both readings, so neither can stand for a missing one.
    return raster, _open_legend(raster, given, None if raster.dtype.kind == "b" else raster.fill)


def _unpacked(raster: Raster, spec: LayerSpec, holds_classes: bool) -> tuple[Raster, list[Number] | None]:
    """With the `nodata` that the user gives, if any, as values of the unpacked raster."""
    given = None if spec.nodata is None else _numbers(raster, spec.nodata)
    return unpack(raster, given, holds_classes, spec.probability is not None, spec.scale)


def _highest_score(
    raster: Raster, spec: LayerSpec, meanings: Meanings, nodata: list[Number] | None
) -> tuple[Raster, Legend]:
    if meanings.codes is None:
        # Without classes, a band stands for the code in its name, or for its number from 0, as `argmax` gives it.
        values = sorted(band_codes(raster) or range(raster.bands or 1))
        by_value: dict[Value, int | None] = {value: code for code, value in enumerate(values, 1)}
        meanings = replace(meanings, codes=by_value, palette=np.array([NONE, *values]))
    assert meanings.codes is not None
    in_order = list(meanings.codes.values())
    codes = in_order if spec.classes is not None else codes_of_bands(raster, meanings.codes, meanings.names)
    table: dict[Number, int] = {band: code or meanings.blank for band, code in enumerate([None, *codes])}
    left_out = tuple(band for band, code in enumerate(codes, 1) if code is None)
    scores = as_scores(raster, len(codes), None if nodata is None else tuple(nodata))
    return scores, FixedLegend(meanings.blank, table, meanings.palette, meanings.subject, left_out)


def _as_found(raster: Raster, subject: str, nodata: list[Number] | None) -> tuple[Raster, Legend]:
    if looks_blended(raster):
        raise InputError(f"{raster.name}: {BLENDED} If every value is meant, list them in `classes`.")
    if subject != "region":
        return raster, _open_legend(raster, nodata, raster.fill)
    # Weak labels are mostly blank: a fill value is, and a 0 that nothing declares may be.
    declared = replace(raster, nodata=(*raster.nodata, *([] if raster.fill is None else [raster.fill])))
    return raster, _open_legend(declared, nodata, None if declared.nodata else 0)


def _open_legend(raster: Raster, given: list[Number] | None, doubtful: Number | None) -> OpenLegend:
    if given is not None:
        return OpenLegend(0, tuple(given), None)
    return OpenLegend(0, raster.nodata, None if doubtful in raster.nodata else doubtful)


def shown(raster: Raster, codes: Mapping[Value, object], nodata: Iterable[Value] | None = None) -> Raster:
    """A picture by its colours or greys, where that is how the legend speaks of it."""
    gives_colours = any(isinstance(value, str) for value in codes)
    if raster.is_colour:
        if not gives_colours:
            _refuse_false_picture(raster)
        return as_colours(raster)
    if raster.colours and gives_colours:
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


def _refuse_false_picture(raster: Raster) -> None:
    four_bands = raster.as_four_bytes()
    if four_bands is not None and fourth_band_is_data(four_bands, are_amounts=False):
        raise InputError(
            f"{raster.name}: its four bands do not look like red, green, blue and opacity. Write `scores: true` if "
            "there is one for each class, or choose one with `band` (`plane` in an array). If it is a picture, give "
            "its colours in `classes`."
        )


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
    return [number for number in numbers if not (isinstance(number, float) and np.isnan(number))]


def _own_nodata(raster: Raster, codes: Mapping[Number, int | None], subject: str) -> list[Number]:
    for value in raster.nodata:
        if codes.get(value):
            text = value_text(raster.stored_value(value), raster.is_colour)
            raise InputError(
                f"{raster.name}: the file declares {text} as nodata, but it is also a {subject}. Write "
                f"`nodata: {text}` if it means no {subject}, or `nodata: []` if it is one."
            )
    fill = raster.fill
    is_nodata = fill is not None and not np.isnan(fill) and not codes.get(fill)
    return [*raster.nodata, fill] if fill is not None and is_nodata else list(raster.nodata)
