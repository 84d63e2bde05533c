"""The steps of an evaluation. `evaluate` calls them in turn, and the Prefect flow makes a task of each."""

import os
import time
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from segeval_dist.campaign import Campaign
from segeval_dist.engine.plan import Job, Plan, make_plan
from segeval_dist.engine.progress import progress_bar
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.regions import Region
from segeval_dist.engine.runners import Runner, open_runner
from segeval_dist.engine.threads import map_on_threads
from segeval_dist.errors import InputError
from segeval_dist.measures import FAMILIES, TallyKey
from segeval_dist.measures.family import Tally
from segeval_dist.result import Result
from segeval_dist.result.scoring import score_campaign
from segeval_dist.version import __version__

if TYPE_CHECKING:
    from distributed import Client


def evaluate(
    campaign: Campaign | str | os.PathLike[str],
    *,
    workers: int | None = None,
    client: "Client | str | None" = None,
    block: int | None = None,
) -> Result:
    """Score a campaign, given as a `Campaign` or the path of its file.

    It runs on `workers` local cores (all by default), or on an existing Dask `client` or scheduler address.
    `block` is the side of a block in pixels, and changes no score.
    """
    plan = make_plan(campaign if isinstance(campaign, Campaign) else Campaign.load(campaign), block)
    with open_runner(plan.values, workers, client) as runner, progress_bar(plan.pixels) as advance:
        tally = partial(tally_image, runner, advance=advance)
        regions = map_on_threads(tally, list(plan.jobs.values()), images_at_once(runner), runner.stop)
    return reduce_images(plan, regions)


def images_at_once(runner: Runner) -> int:
    """Enough for small images, of one task each, to keep the cluster busy."""
    return min(2 * runner.threads, 256)


def reduce_images(plan: Plan, regions: Sequence[Region]) -> Result:
    """Pool the images' tallies, and normalise once."""
    campaign = plan.campaign
    if not any(region.blocks for region in regions):
        raise InputError(
            f"{campaign.source}: there is nothing to score, as no expert has labelled a pixel. "
            "Check the experts' layers, their `nodata` and the classes."
        )
    images = {job.image.name: _complete(job, region) for job, region in zip(plan.jobs.values(), regions, strict=True)}
    has_colours = any(layer.is_colour for job in plan.jobs.values() for layer in job.image.layers.values())
    return Result(score_campaign(campaign, images, has_colours) | {"run": _run_facts(plan, regions)})


def _complete(job: Job, region: Region) -> dict[TallyKey, Tally | None]:
    """A tally for each family, model and expert: empty where nothing was labelled, None where it does not apply."""
    tallies: dict[TallyKey, Tally | None] = {}
    for name, model, expert in product(job.families, job.image.models, job.image.experts):
        key, family = TallyKey(name, model, expert), FAMILIES[name]
        applies = family.takes_points or not job.image.gives_points(expert)
        tallies[key] = (region.tallies.get(key) or family.tally_type.empty(job.rules)) if applies else None
    return tallies


def _run_facts(plan: Plan, regions: Sequence[Region]) -> dict[str, Any]:
    campaign = plan.campaign
    return {
        "version": __version__,
        "seconds": round(time.perf_counter() - plan.started, 3),
        "blocks": sum(region.blocks for region in regions),
        "settings": {
            "measures": list(plan.families),
            "grades": {name: float(weight) for name, weight in campaign.grades.items()},
            "tile": campaign.tile,
            "unclassified": campaign.unclassified,
            "image_weights": campaign.image_weights,
        },
        "inputs": {
            job.image.name: {
                "shape": list(job.image.shape),
                **(job.image.georef.facts() if job.image.georef else {}),
                "block": list(job.sizes.block),
                "layers": [
                    {"role": key.role.value, "name": key.name, **layer.facts()}
                    for key, layer in job.image.layers.items()
                ],
            }
            for job in plan.jobs.values()
        },
        "unlabelled_images": [name for name, image in campaign.images.items() if not image.present_experts],
    }
