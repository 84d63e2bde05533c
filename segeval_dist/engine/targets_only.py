"""Experts who drew one class and nothing else, against whom a model that says that class everywhere is perfect."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.engine.plan import Job, Plan
from segeval_dist.engine.regions import Region
from segeval_dist.errors import InputError
from segeval_dist.layers.layer import AdjustedLayer, Layer
from segeval_dist.measures.overlap import DRAWN, Overlap


def refuse_targets_only(plan: Plan, regions: Sequence[Region], classes: Mapping[int, str]) -> None:
    """`regions` are the images' final tallies, and `classes` name the values in them."""
    drawn: set[int] = set()
    for tally in (tally for region in regions for tally in region.tallies.values() if isinstance(tally, Overlap)):
        drawn.update(np.unique(tally.keys[:, DRAWN]).tolist())
        if len(drawn) > 1:
            return
    for name, job in plan.jobs.items() if drawn else ():
        for expert, spec in plan.campaign.images[name].present_experts.items():
            if spec.explains_blanks or job.image.gives_points(expert):
                continue
            layer = job.image.layers[LayerKey(Role.EXPERT, expert)]
            # Labels that are another image's to score were not left blank.
            layer = layer.drawn if isinstance(layer, AdjustedLayer) else layer
            if _leaves_mapped_ground_blank(job, layer):
                raise _error(plan, layer, expert, classes[min(drawn)])


def _leaves_mapped_ground_blank(job: Job, expert: Layer) -> bool:
    """Reading stops at the first pixel that a model classifies and the expert does not."""
    models = [layer for key, layer in job.image.layers.items() if key.role is Role.MODEL]
    for model in models:
        for block in filter(model.may_label, job.window.parts(job.sizes.block)):
            with ExitStack() as stack, job.image.explaining():
                predicted = model.labels(model.reader(block, stack)(block))
                if not predicted.outside(expert.reader(block, stack)(block)).is_blank:
                    return True
    return False


def _error(plan: Plan, layer: Layer, expert: str, target: str) -> InputError:
    others = [name for name in (plan.campaign.classes or {}).values() if name != target]
    mend = f"write `background: {others[0]}`, or whichever class it is"
    if not others:
        mend = "list that class in the campaign's `classes` and name it as `background`"
    return InputError(
        f"{layer.name}: the experts used only the class '{target}' and left the rest blank, so no false alarm would "
        f"count. If what '{expert}' left blank is seabed of another class, {mend}. If it is unknown, write "
        "`background: null`."
    )
