"""Whether a model's whole-number probabilities can be taken to run from 0 to 255."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.findings import MOST_PERCENT
from segeval_dist.campaign import Campaign
from segeval_dist.errors import InputError
from segeval_dist.kernels.runs import decode
from segeval_dist.layers.dense_layer import DenseLayer
from segeval_dist.layers.legend import OpenLegend
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import open_source
from segeval_dist.layers.sources import RasterSource, rasters_of
from segeval_dist.window import Window

_PART = (1024, 1024)


def refuse_unscaled(campaign: Campaign, models: Iterable[str]) -> None:
    """If none of a model's values passes 100, they may as well be percentages, or 0 and 1.

    Reading stops at the first value that does.
    """
    for model in models:
        highest, file = 0, ""
        sources = _unscaled_maps(campaign, model)
        for found in ((value, source.name) for source in sources for value in _highest_by_part(source)):
            highest, file = max((highest, file), found)
            if highest > MOST_PERCENT:
                break
        if 0 < highest <= MOST_PERCENT:
            raise InputError(
                f"{file}: this probability map holds whole numbers, of which the highest is {highest}, so they may not "
                "run to 255. Write `scale: 0.01` for percentages, `scale: 1` for 0 and 1, or `scale: 1/255` if they do."
            )


def _unscaled_maps(campaign: Campaign, model: str) -> Iterator[RasterSource]:
    """In all images, labelled or not."""
    opener = Opener(campaign.places)
    for name, image in campaign.images.items():
        spec = image.predictions.get(model)
        if spec is not None and spec.probability:
            opened = opener.open(spec, f"the {LayerKey(Role.MODEL, model)} of image '{name}'")
            yield from (tile for tile in rasters_of(open_source(opened, spec, None)) if tile.raster.dtype.kind in "iu")


def _highest_by_part(source: RasterSource) -> Iterator[int]:
    assert isinstance(source.legend, OpenLegend)
    layer = DenseLayer(source.name, source.raster, source.legend, (0, 0), 1, "same shape")
    size = np.maximum(source.raster.chunks or _PART, _PART).tolist()
    for part in filter(layer.may_label, Window.of(source.shape).parts(size)):
        with ExitStack() as stack:
            values, present = layer.reader(part, stack)(part)
        yield int(values[0].max(initial=0, where=decode(present.runs) != 0))
