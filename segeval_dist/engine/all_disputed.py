"""A layer whose files contradict each other at every pixel, as masks that are black on white do."""

from collections.abc import Sequence
from contextlib import ExitStack

from segeval_dist.engine.plan import Job, Plan
from segeval_dist.engine.regions import Region
from segeval_dist.errors import InputError
from segeval_dist.layers.layer import Layer


def refuse_all_disputed(plan: Plan, regions: Sequence[Region]) -> None:
    """`regions` are the images' final tallies."""
    for job, region in zip(plan.jobs.values(), regions, strict=True):
        for key, pixels in region.findings.disputed.items():
            if pixels and not _has_a_class(job, job.image.layers[key]):
                raise InputError(
                    f"{job.image.layers[key].name}: its files give different classes at every pixel, so none has a "
                    "class. The mask of a class must be 0 where the class is absent, so invert any that is black on "
                    "white. Different maps of one place must each be a layer of their own."
                )


def _has_a_class(job: Job, layer: Layer) -> bool:
    """Reading stops at the first block that has one."""
    for block in filter(layer.may_label, job.window.parts(job.sizes.block)):
        with ExitStack() as stack:
            if not layer.labels(layer.reader(block, stack)(block)).is_blank:
                return True
    return False
