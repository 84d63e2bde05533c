"""The steps of an evaluation. `evaluate` calls them in turn, and the Prefect flow makes a task of each."""

import time
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import product
from typing import NamedTuple

from segeval_dist.blocks.findings import Findings
from segeval_dist.campaign import Campaign
from segeval_dist.engine.all_disputed import refuse_all_disputed
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import Job, Plan
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.regions import Region
from segeval_dist.engine.runners import Runner
from segeval_dist.engine.support import Support
from segeval_dist.engine.targets_only import refuse_targets_only
from segeval_dist.engine.threads import map_on_threads
from segeval_dist.errors import InputError
from segeval_dist.layers.dense_layer import ProbabilityLayer
from segeval_dist.layers.ground import pixel_metres
from segeval_dist.layers.probability_scale import refuse_unscaled
from segeval_dist.measures import TALLIERS, TallyKey
from segeval_dist.result.classes import settle_classes
from segeval_dist.result.gates import BaselineOf, judge
from segeval_dist.result.scoring import FORMAT, Scorer, Tallied
from segeval_dist.values import Json
from segeval_dist.version import __version__

_RECORDED = ("tile", "unclassified", "image_weights", "regions", "tolerance", "dist", "value_range")


class Scored(NamedTuple):
    campaign: Campaign
    document: Json
    scorer: Scorer

    def judged(self, baseline_of: BaselineOf | None = None) -> Json:
        """The result's content."""
        gates = {"gates": judge(self.campaign, self.document, baseline_of)} if self.campaign.gates else {}
        return self.document | gates


def tally_images(runner: Runner, plan: Plan, advance: Callable[[int], None] = lambda _: None) -> list[Region]:
    tally = partial(tally_image, runner, advance=advance)
    if type(runner) is Inline:
        return list(map(tally, plan.jobs.values()))
    return map_on_threads(tally, list(plan.jobs.values()), partial(images_at_once, runner), runner.stop)


def images_at_once(runner: Runner) -> int:
    """Enough for small images, of one task each, to keep the cluster busy."""
    return min(runner.reads_ahead // 2, 256)


def reduce_images(plan: Plan, regions: Sequence[Region]) -> Scored:
    """Pool the images' tallies, and normalise once."""
    campaign, (scorer, support) = plan.campaign, pool(plan, regions)
    document: Json = {"format": FORMAT, "campaign": campaign.name, "classes": list(scorer.classes.values())}
    document |= scorer.campaign(campaign.models, campaign.intervals, campaign.sensitivity.grades)
    return Scored(campaign, document | {"run": _run_facts(plan, support, regions)}, scorer)


def pool(plan: Plan, regions: Sequence[Region]) -> tuple[Scorer, Support]:
    campaign = plan.campaign
    if not any(region.blocks for region in regions):
        raise InputError(
            f"{campaign.source}: there is nothing to score, as no expert has labelled a pixel and no sonar is scored. "
            "Check the experts' layers, their `nodata` and the classes."
        )
    refuse_all_disputed(plan, regions)
    refuse_unscaled(campaign, _not_seen_past_percent(plan, regions))
    jobs, (families, left_out) = list(plan.jobs.values()), plan.support
    images = {
        job.image.name: _tallied(job, region, "distance" in families) for job, region in zip(jobs, regions, strict=True)
    }
    classes, ruled_out = settle_classes(
        campaign,
        families,
        {name: image.tallies for name, image in images.items()},
        has_colours=any(layer.is_colour for job in jobs for layer in job.image.layers.values()),
        has_unsigned=any(job.image.has_unsigned for job in jobs),
        file_of=lambda key: next(job.image.layers[key].name for job in jobs if key in job.image.layers),
    )
    support = Support(tuple(name for name in families if name not in ruled_out), left_out | ruled_out)
    if "confusion" in support.families:
        refuse_targets_only(plan, regions, classes)
    return Scorer(images, support.families, classes, campaign.rules), support


def _not_seen_past_percent(plan: Plan, regions: Sequence[Region]) -> list[str]:
    """The models with whole-number probabilities, of which no value that was read shows them to run to 255."""
    seen = Findings.total(region.findings for region in regions).past_percent
    unseen = (
        key.name
        for job in plan.jobs.values()
        for key, layer in job.image.layers.items()
        if isinstance(layer, ProbabilityLayer) and layer.raster.dtype.kind in "iu" and key not in seen
    )
    return list(dict.fromkeys(unseen))


def _tallied(job: Job, region: Region, needs_metres: bool) -> Tallied:
    image, tallies = job.image, dict(region.tallies)
    for name, model, expert in product(job.talliers, image.models, image.experts):
        if (empty := TALLIERS[name].empty) and not image.gives_points(expert):
            tallies.setdefault(TallyKey(name, model, expert), empty(job.rules))
    # In one order whatever the blocks were, so that sums over experts round the same way.
    tallies = dict(sorted(tallies.items(), key=lambda item: item[0]))
    metres = pixel_metres(image.georef, image.shape) if needs_metres and image.georef else None
    to_world = image.georef.to_world if image.georef else None
    return Tallied(tallies, image.models, image.experts, metres, job.rules.cells, image.zone_names, to_world)


def _run_facts(plan: Plan, support: Support, regions: Sequence[Region]) -> Json:
    campaign, done = plan.campaign, list(zip(plan.jobs.values(), regions, strict=True))
    blank = {job.image.name for job, region in done if not region.blocks}
    return {
        "version": __version__,
        "seconds": round(time.perf_counter() - plan.started, 3),
        "blocks": sum(region.blocks for region in regions),
        "blocks_reused": int(sum(Fraction(region.reused, len(job.subjects)) for job, region in done)),
        "settings": {
            "measures": list(support.families),
            "grades": {name: float(weight) for name, weight in campaign.grades.items()},
            **{key: getattr(campaign, key) for key in _RECORDED},
        },
        "measures_left_out": support.left_out,
        "inputs": plan.inputs({job.image.name: region.findings for job, region in done}),
        "unlabelled_images": [
            name for name, image in campaign.images.items() if not image.present_experts or name in blank
        ],
        "experts_without_files": sorted(_experts_of(plan.written) - _experts_of(campaign)),
    }


def _experts_of(campaign: Campaign) -> set[str]:
    return {expert for image in campaign.images.values() for expert in image.present_experts}
