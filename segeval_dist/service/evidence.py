"""The evidence of the run at hand, from what reading its layers counted."""

from collections.abc import Sequence

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.counts import Count
from segeval_dist.campaign import Campaign, Rules
from segeval_dist.engine.plan import Job, Plan
from segeval_dist.engine.regions import Region
from segeval_dist.history.evidence import THE_SONAR, Chunks, Evidence, ImageEvidence, Labelling, SharedLabels
from segeval_dist.layers.image import Image
from segeval_dist.measures import TallyKey
from segeval_dist.measures.overlap import OVERLAP, Overlap
from segeval_dist.result.gates import gated_models


def gather_evidence(plan: Plan, regions: Sequence[Region]) -> Evidence:
    """`regions` are the images' final tallies."""
    campaign = plan.campaign
    images, shared = {}, dict[str, SharedLabels]()
    for name, spec in campaign.images.items():
        paths = sorted({path for layer in spec.layers() for path in layer.paths if path})
        models = [model for model, layer in spec.predictions.items() if layer is not None]
        images[name] = ImageEvidence(paths=paths, models=models, experts={})
    for job, region in zip(plan.jobs.values(), regions, strict=True):
        image, evidence = job.image, images[job.image.name]
        for expert in image.experts:
            evidence.experts[expert] = labelling = _of_expert(campaign, job, region, expert)
            if image.models and campaign.is_shared(campaign.images[image.name].present_experts[expert]):
                labels = shared.setdefault(expert, SharedLabels(images=[], labelled=0))
                labels.images.append(image.name)
                labels.labelled += int(labelling.labelled or 0)
        evidence.maps = _of_maps(job.rules, image)
        if image.has_sonar:
            evidence.experts[THE_SONAR] = _counted(image, region, SONAR)
        if image.georef:
            place = image.georef.facts()
            a, b, _, d, e, _ = place["transform"]
            evidence.crs, evidence.pixel_area = place.get("crs"), abs(a * e - b * d)
    return Evidence(images=images, models=list(campaign.models), gated_models=gated_models(campaign), shared=shared)


def _counted(image: Image, region: Region, reference: LayerKey) -> Labelling:
    counts = region.findings.counts
    classified: dict[str, float] = {
        model: counts.get(Count("classified", reference, LayerKey(Role.MODEL, model)), 0) for model in image.models
    }
    return Labelling(labelled=counts.get(Count("labelled", reference), 0), classified=classified)


def _of_expert(campaign: Campaign, job: Job, region: Region, expert: str) -> Labelling:
    image, rules = job.image, job.rules
    key, spec = LayerKey(Role.EXPERT, expert), campaign.images[image.name].present_experts[expert]
    labelling, class_name = _counted(image, region, key), rules.class_name
    labelling.source = "\n".join(part for part in (*spec.paths, spec.layer, spec.field) if part)
    labelling.is_points = image.gives_points(expert)
    for model in image.models:
        overlap = region.tallies.get(TallyKey(OVERLAP.id, model, expert))
        if isinstance(overlap, Overlap) and not overlap.overflowed:
            right, drawn = overlap.pixels_by_class(only_right=True), overlap.pixels_by_class()
            labelling.right[model] = {class_name(label): pixels for label, pixels in right.items()}
            total = sum(drawn.values())
            labelling.unfilled = {class_name(label): total - pixels for label, pixels in drawn.items()}
    if fill := image.layers[key].fill():
        labelling.fill = class_name(fill.label)
        unfilled = (labelling.labelled or 0) - region.findings.counts.get(Count("filled", key), 0)
        labelling.unfilled[labelling.fill] = unfilled
        if chunks := fill.chunks:
            labelling.chunks = Chunks(
                fill=labelling.fill, layout=chunks.layout, area=chunks.stored_area, unfilled=unfilled
            )
    return labelling


def _of_maps(rules: Rules, image: Image) -> dict[str, Chunks]:
    maps = {}
    for key, fill in image.fills.items():
        if key.role is Role.MODEL and (chunks := fill.chunks):
            name = rules.class_name(fill.label)
            maps[key.name] = Chunks(fill=name, layout=chunks.layout, area=chunks.stored_area, sample=chunks.sample)
    return maps
