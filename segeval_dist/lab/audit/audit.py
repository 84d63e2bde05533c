"""Five meta-measures of each score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segeval_dist.campaign import Campaign
from segeval_dist.engine.plan import Plan, make_job, make_plan
from segeval_dist.engine.runners import Runner, Start
from segeval_dist.engine.steps import pool, tally_images
from segeval_dist.engine.support import Support
from segeval_dist.errors import InputError
from segeval_dist.lab.audit.decoys import GENERIC, NOISE, SOFT, with_decoys, with_reference_of
from segeval_dist.lab.audit.rankings import JUDGES, read_rankings
from segeval_dist.layers.image import Image
from segeval_dist.measures import FAMILIES, FAMILY_OF, SCORES
from segeval_dist.measures.emeasure import MAP_KEYS
from segeval_dist.measures.family import Needs, mean
from segeval_dist.result.gates import ROUNDING
from segeval_dist.summary import Summary, Table
from segeval_dist.values import Json, counted

# Each image is given the references of up to this many of those after it.
SWAPS = 3


class Scores(NamedTuple):
    sections: Json  # by model, as in a result
    classes: list[int]

    def shortfall(self, key: str, model: str, image: str | None) -> float | None:
        """How far the score is from its best value."""
        section = self.sections.get(model, {})
        section = section if image is None else section.get("by_image", {}).get(image, {})
        value = section.get("scores", {}).get(key)
        return None if value is None else float(abs(value - SCORES[key].best))


def audit(campaign: Campaign, measures: Sequence[str], rankings: Path | None, start: Start) -> Json:
    plan = make_plan(campaign.model_copy(update={"measures": tuple(measures or ["all"]), "gates": {}}))
    families = tuple(name for name in plan.support.families if FAMILIES[name].of_models)
    if not families:
        raise InputError(f"{campaign.source}: an audit needs a model, and a family of measures that scores one.")
    plan, images = replace(plan, support=Support(families, {})), [job.image for job in plan.jobs.values()]
    ranked = read_rankings(rankings, list(plan.jobs), campaign.models) if rankings else {}
    labelled = [image for image in images if not all(map(image.gives_points, image.experts))]
    with start() as runner:
        real = _score(runner, plan, images)
        classes = _commonest_first(real if "confusion" in families else _score(runner, _for_counting(plan), images))
        decoys = _score(runner, plan, (with_decoys(image, seed, classes) for seed, image in enumerate(images)))
        swapped = [_score(runner, plan, own) for own in _swaps(labelled, len(campaign.grades))]
    keys = [
        key
        for key, score in SCORES.items()
        if score.best is not None and any(real.shortfall(key, own, None) is not None for own in real.sections)
    ]
    scores = {
        key: {judge: _agreement(real, key, ranked.get(judge, {})) for judge in JUDGES}
        | {
            name: _beats(real, decoys, key, SOFT[name] if key in MAP_KEYS else name, plan.jobs)
            for name in (GENERIC, NOISE)
        }
        | {"swapped": _rises(real, swapped, key, plan.jobs)}
        for key in keys
    }
    left_out = {
        judge: "it needs a column of that name in the file given with --rankings"
        for judge in JUDGES
        if judge not in ranked
    }
    left_out |= {} if swapped else {"swapped": "it needs two images with labelled areas"}
    return {
        "campaign": campaign.name,
        "images": len(images),
        "models": len(campaign.models),
        "scores": scores,
        "left_out": left_out,
    }


def summarise(report: Json) -> Summary:
    names = [name for name in ("application", GENERIC, NOISE, "people", "swapped") if name not in report["left_out"]]

    def text(name: str, value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}" if name in JUDGES else f"{value:.0%}"

    header = ["score", *(f"{name} {'↑' if name in JUDGES else '↓'}" for name in names)]
    rows = [[key, *(text(name, own[name]) for name in names)] for key, own in report["scores"].items()]
    notes = [
        "generic, noise: the share of images on which a centred ellipse, or noise, beats the models' mean.",
        "swapped: how often a model scores better against another image's labels than against its own.",
        "application, people: the rank correlation of the score with their ranking of the models.",
        *(f"Left out {name}: {reason}." for name, reason in report["left_out"].items()),
    ]
    counts = counted(report["images"], "image"), counted(report["models"], "model")
    heading = f"{report['campaign']}: the measures, tested on {' and '.join(counts)}"
    return Summary(heading, [], [Table("", header, rows)], notes)


def _score(runner: Runner, plan: Plan, images: Iterable[Image]) -> Scores:
    rules = replace(plan.campaign.rules, other_tiles=())
    jobs = {image.name: make_job(image, rules, plan.support.families) for image in images}
    plan = replace(plan, jobs=jobs)
    scorer, _ = pool(plan, tally_images(runner, plan))
    models = {model: None for job in jobs.values() for model in job.image.models}
    return Scores({model: scorer.model(model, scorer.scope(model)) for model in models}, list(scorer.classes))


def _for_counting(plan: Plan) -> Plan:
    """The generic map's classes must not depend on which measures are audited."""
    return replace(plan, support=Support(("confusion",), {}))


def _commonest_first(real: Scores) -> list[int]:
    """Region ids have no classes, so any two values do."""
    if not real.classes:
        return [0, 1]
    matrices = (np.sum(own["confusion"]["pixels"], axis=1) for own in real.sections.values() if "confusion" in own)
    pixels = sum(matrices, np.zeros(len(real.classes)))
    return [real.classes[at] for at in (-pixels).argsort(kind="stable")]


def _swaps(images: Sequence[Image], grades: int) -> Iterator[list[Image]]:
    for shift in range(1, min(SWAPS + 1, len(images))):
        yield [with_reference_of(image, images[(at + shift) % len(images)], grades) for at, image in enumerate(images)]


def _is_better(first: float | None, second: float | None) -> bool | None:
    return None if first is None or second is None else first < second - ROUNDING * max(second, 1)


def _beats(real: Scores, decoys: Scores, key: str, decoy: str, images: Iterable[str]) -> float | None:
    return mean(
        _is_better(
            decoys.shortfall(key, decoy, image), mean(real.shortfall(key, model, image) for model in real.sections)
        )
        for image in images
    )


def _rises(real: Scores, swapped: Sequence[Scores], key: str, images: Iterable[str]) -> float | None:
    if FAMILY_OF[key].needs is Needs.SONAR:
        return None
    places = [(model, image) for image in images for model in real.sections]
    return mean(_is_better(own.shortfall(key, *at), real.shortfall(key, *at)) for own in swapped for at in places)


def _agreement(real: Scores, key: str, rankings: Mapping[str | None, Mapping[str, float]]) -> float | None:
    """Spearman's correlation, averaged over the rankings. A score that ties all the models gets 0."""
    correlations = []
    for image, ranks in rankings.items():
        pairs = [
            (rank, round(own, 12))
            for model, rank in ranks.items()
            if (own := real.shortfall(key, model, image)) is not None
        ]
        if len({rank for rank, _ in pairs}) > 1:
            from scipy.stats import spearmanr

            is_tied = len({shortfall for _, shortfall in pairs}) == 1
            correlations.append(0.0 if is_tied else float(spearmanr(*zip(*pairs, strict=True)).statistic))
    return mean(correlations)
