"""Experts who drew one class and nothing else, against whom a model that says that class everywhere is perfect."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.campaign import Campaign, ExpertSpec
from segeval_dist.engine.plan import Job, Plan
from segeval_dist.engine.regions import Region
from segeval_dist.errors import InputError
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.opening import open_image
from segeval_dist.layers.sharing import CededLayer
from segeval_dist.measures.overlap import DRAWN, Overlap
from segeval_dist.values import some, value_text
from segeval_dist.window import Window


def refuse_targets_only(plan: Plan, regions: Sequence[Region], classes: Mapping[int, str]) -> None:
    """`regions` are the images' final tallies, and `classes` name the values in them."""
    drawn: set[int] = set()
    for tally in (tally for region in regions for tally in region.tallies.values() if isinstance(tally, Overlap)):
        drawn.update(np.unique(tally.keys[:, DRAWN]).tolist())
        if len(drawn) > 1:
            return
    for name, job in plan.jobs.items() if drawn else ():
        for expert, spec in plan.campaign.images[name].present_experts.items():
            if job.image.gives_points(expert) or _has_settled_blanks(spec):
                continue
            layer = job.image.layers[LayerKey(Role.EXPERT, expert)]
            # Labels that are another image's to score were not left blank.
            layer = layer.drawn if isinstance(layer, CededLayer) else layer
            if _leaves_mapped_ground_blank(job, layer) or _maps_reach_beyond_grid(plan.campaign, name, spec):
                raise _error(plan, layer, expert, spec, classes[min(drawn)])


def _has_settled_blanks(spec: ExpertSpec) -> bool:
    """Whether the user has said that the blanks are unknown, or has given a background that fills them all."""
    return spec.explains_blanks if spec.background is None else not _nulls(spec)


def _nulls(spec: ExpertSpec) -> list[str]:
    """The values that the expert's legend leaves out, which no background fills."""
    return [value_text(value) for value, name in (spec.classes or {}).items() if name is None]


def _maps_reach_beyond_grid(campaign: Campaign, name: str, spec: ExpertSpec) -> bool:
    """Whether a model maps ground outside the grid, as when the grid is a small chip around a target.

    A grid that the user has named is their choice, and one with a background already covers the maps.
    """
    grid = campaign.images[name].grid or campaign.grid
    if spec.background or (grid and grid.like):
        return False
    placed = open_image(campaign, name, Opener(campaign.places), with_sonar=False)
    return any(window.overlap(Window.of(placed.image.shape)) != window for window in placed.map_windows)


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


def _error(plan: Plan, layer: Layer, expert: str, spec: ExpertSpec, target: str) -> InputError:
    others = [name for name in (plan.campaign.classes or {}).values() if name != target]
    mend = f"write `background: {others[0]}`, or whichever class it is"
    if not others:
        mend = "list that class in the campaign's `classes` and name it as `background`"
    if nulls := _nulls(spec):
        instead = f"give {some(nulls)} that class in the layer's `classes`, as no background fills what is null there"
        mend = instead if spec.background else f"{mend}, and {instead}"
    return InputError(
        f"{layer.name}: the experts used only the class '{target}' and left the rest blank, so no false alarm would "
        f"count. If what '{expert}' left blank is seabed of another class, {mend}. If it is unknown, write "
        "`background: null`."
    )
