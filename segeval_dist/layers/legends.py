"""The legend that a campaign gives each kind of layer, with its rules for nodata."""

from collections.abc import Collection

from segeval_dist.blocks.labels import numbered
from segeval_dist.campaign import Campaign, LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.legend import FixedLegend, Legend, OpenLegend, Value
from segeval_dist.layers.raster import Raster


def class_legend(campaign: Campaign, spec: LayerSpec, raster: Raster) -> Legend:
    if campaign.classes is None:
        if spec.nodata is not None:
            return OpenLegend(0, spec.nodata, None)
        return OpenLegend(0, raster.nodata, None if raster.fill in raster.nodata else raster.fill)
    labels = {name: label for label, name in enumerate(campaign.classes.values(), 1)}
    names = campaign.classes if spec.classes is None else spec.classes
    codes = {value: 0 if name is None else labels[name] for value, name in names.items()}
    nodata = _nodata(spec, raster, [value for value, code in codes.items() if code], "class")
    return FixedLegend(0, codes | dict.fromkeys(nodata, 0), numbered(0, len(labels)), "class")


def grade_legend(campaign: Campaign, spec: LayerSpec, raster: Raster, blank: int) -> Legend:
    if spec.classes is None:
        graded = {code: code for code in range(1, len(campaign.grades) + 1)}
        ungraded = [0]
    else:
        graded = {value: campaign.grade_code(name) for value, name in spec.classes.items() if name is not None}
        ungraded = [value for value in spec.classes if value not in graded]
    nodata = [*ungraded, *_nodata(spec, raster, graded, "grade")]
    return FixedLegend(blank, graded | dict.fromkeys(nodata, blank), numbered(1, len(campaign.grades)), "grade")


def _nodata(spec: LayerSpec, raster: Raster, meaningful: Collection[Value], subject: str) -> list[Value]:
    if spec.nodata is not None:
        return list(spec.nodata)
    for value in raster.nodata:
        if value in meaningful:
            raise InputError(
                f"{raster.name}: the file declares {value} as nodata, but it is also a {subject}. Write "
                f"`nodata: {value}` if it means no {subject}, or `nodata: []` if it is one."
            )
    return [*raster.nodata, *([] if raster.fill is None or raster.fill in meaningful else [raster.fill])]
