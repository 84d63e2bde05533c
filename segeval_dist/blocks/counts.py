"""How many pixels of a block hold something to score. Where these counts fall between runs, data were lost."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from segeval_dist.blocks.block import SONAR, Block, LayerKey, Role
from segeval_dist.kernels.runs import codes_at


class Count(NamedTuple):
    """One thing that is counted. For an expert who gives points, those are counted in place of pixels."""

    # `labelled` pixels have a label or a reading. Of those, the `filled` have the class that stands where the layer
    # holds nothing, and the `classified` have a class in the model's map.
    what: Literal["labelled", "filled", "classified"]
    reference: LayerKey  # an expert, or the sonar
    model: LayerKey | None = None


def count_pixels(block: Block, fill_labels: Mapping[LayerKey, int]) -> dict[Count, int]:
    models = {key: labels for key, labels in block.layers.items() if key.role is Role.MODEL}
    references = {key: labels for key, labels in block.layers.items() if key.role is Role.EXPERT}
    if SONAR in block.images:
        references[SONAR] = block.images[SONAR].present
    counts = {}
    for reference, labels in references.items():
        counts[Count("labelled", reference)] = labels.pixels
        if reference in fill_labels:
            counts[Count("filled", reference)] = labels.pixels_of(fill_labels[reference])
        for model, predicted in models.items():
            counts[Count("classified", reference, model)] = labels.within(predicted).pixels
    for expert, samples in block.samples.items():
        reference = LayerKey(Role.EXPERT, expert)
        counts[Count("labelled", reference)] = samples.rows.size
        for model, predicted in models.items():
            codes = codes_at(predicted.runs, samples.rows, samples.columns)
            counts[Count("classified", reference, model)] = int(np.count_nonzero(codes))
    return counts
