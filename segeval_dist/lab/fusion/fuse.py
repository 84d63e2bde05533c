"""Learns a rule from the training images, and writes the fused maps of the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import Campaign
from segeval_dist.engine.plan import make_job
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.runners import Runner, Start
from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import decode
from segeval_dist.lab import examples
from segeval_dist.lab.fusion.inputs import Answers, Outputs, Said, cell_of, refuse_unlike
from segeval_dist.lab.fusion.rules import NO_ANSWER, Belief, Distance, Neighbours, Probabilistic, Vote
from segeval_dist.lab.making import Ground, add_models, refuse_taken, split
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.probability_scale import refuse_unscaled
from segeval_dist.measures.confusion import score_overlap
from segeval_dist.measures.family import Scope
from segeval_dist.measures.masses import first_best
from segeval_dist.measures.overlap import Overlap
from segeval_dist.prepare.output import drafted
from segeval_dist.prepare.zarr_writer import CHUNK, Coding, class_coding
from segeval_dist.values import Json

MOST_EXAMPLES, MOST_NEIGHBOURS = 20_000, 100
# Numeric outputs are many times the size of classes.
OUTPUTS_CHUNK = 512
# Of one table of places and classes.
BATCH_VALUES = 1 << 18


@dataclass(frozen=True)
class Request:
    methods: Sequence[str]
    train: Sequence[str] = ()
    experts: Sequence[str] = ()
    models: Sequence[str] = ()
    neighbours: int = 9


def fuse(campaign: Campaign, request: Request, out: Path, start: Start) -> list[str]:
    """Returns the names of the new models."""
    train, others = split(campaign, request.train, request.experts)
    models = campaign.known("model", request.models or campaign.models, campaign.models)
    names = {method: "fused" if len(set(request.methods)) == 1 else f"fused-{method}" for method in request.methods}
    refuse_taken(campaign, list(names.values()))
    if not models or not 1 <= request.neighbours <= MOST_NEIGHBOURS:
        raise InputError(f"{campaign.source}: fusion needs `predictions`, and 1 to {MOST_NEIGHBOURS} neighbours.")
    if not train and set(names) != {"vote"}:
        raise InputError("Only a vote needs no training. Name the images to learn from with --train.")
    opener, added = Opener(campaign.places), {name: dict[str, Json | None]() for name in others}
    grounds = {name: Ground.open(campaign, name, opener, with_sonar=False) for name in (*train, *others)}
    refuse_unscaled(campaign, models)
    if "distance" in names:
        refuse_unlike(Outputs.of(ground.image, models, 1) for ground in grounds.values())
    training = [examples.with_experts(grounds[name].image, request.experts) for name in train]
    with drafted(out) as folder, start() as runner:
        folder.mkdir()
        for method, name in names.items():
            rule = _learn(runner, method, campaign, training, models, request.neighbours)
            for image in others:
                added[image][name] = _write(runner, rule, campaign, grounds[image], models, name, folder)
        add_models(campaign, "fused", added, folder)
    return list(names.values())


def _learn(runner: Runner, method: str, campaign: Campaign, images: list[Image], models: list[str], count: int) -> Any:
    classes = len(campaign.classes or ())
    if method == "vote":
        return Vote(classes)
    if method == "probabilistic":
        return Probabilistic.of(list(_matrices(runner, campaign, images, models)))
    cell = cell_of(images, models, campaign.tile)
    sources = [Outputs.of(image, models, cell) for image in images]
    for model in models:
        if not all(any(key.name == model for key in source.image.layers) for source in sources):
            raise InputError(f"The model '{model}' has no map of a training image. Choose other images or models.")
    drawn = examples.draw(runner, images, campaign.rules, cell, MOST_EXAMPLES)
    classifiers, labels = [], first_best(drawn.masses)
    for model, vectors in zip(models, examples.collect(runner, drawn, sources, OUTPUTS_CHUNK), strict=True):
        if not (present := np.isfinite(vectors).all(axis=1)).any():
            raise _silent(model)
        classifiers.append(Neighbours.of(vectors[present], labels[present], classes, count))
    return Distance(tuple(classifiers))


def _matrices(runner: Runner, campaign: Campaign, images: list[Image], models: list[str]) -> Iterator[Array]:
    rules, tallies = replace(campaign.rules, other_tiles=()), list[tuple[str, Any]]()
    for image in images:
        job = make_job(image, rules, ("confusion",)).only(models)
        tallies += [(key.model, tally) for key, tally in tally_image(runner, job).tallies.items()]
    scope = Scope({}, dict(enumerate(rules.classes or ())), rules, {})
    for model in models:
        overlap = Overlap.stack(tally for own, tally in tallies if own == model)
        if not (matrix := np.array(score_overlap(overlap, scope)["confusion"]["weighted"])[:, :-1]).any():
            raise _silent(model)
        yield matrix


def _silent(model: str) -> InputError:
    return InputError(
        f"The model '{model}' has no answer where the training images are labelled. Choose other images or models."
    )


def _write(
    runner: Runner, rule: Any, campaign: Campaign, ground: Ground, models: list[str], name: str, folder: Path
) -> Json | None:
    if not any(key.role is Role.MODEL and key.name in models for key in ground.image.layers):
        return None
    coding, cell = class_coding(campaign), cell_of([ground.image], models, campaign.tile)
    kind, compute, chunk = (
        (Outputs, _from_outputs, OUTPUTS_CHUNK) if isinstance(rule, Distance) else (Answers, _from_answers, CHUNK)
    )
    names = name, f"{name}-probability", f"{name}-conflict"
    fills = coding.dtype.type(coding.nodata), np.float32("nan"), np.float32("nan")
    entries = [ground.create(folder, own, cell, chunk, None, fill) for own, fill in zip(names, fills, strict=True)]
    ground.fill(runner, kind.of(ground.image, models, cell), chunk, partial(compute, rule, coding, names), folder)
    return entries[0]


def _from_answers(rule: Vote | Probabilistic, coding: Coding, names: Sequence[str], said: Said) -> Json:
    tables = _decide(lambda part: rule.believe(said.answers[part]), (said.answers != NO_ANSWER).any(axis=1), coding)
    return {name: decode(said.runs, own) for name, own in zip(names, tables, strict=True)}


def _from_outputs(rule: Distance, coding: Coding, names: Sequence[str], outputs: list[Array]) -> Json:
    flat = [own.reshape(-1, own.shape[2]) for own in outputs]
    answered = np.logical_or.reduce([np.isfinite(own).all(axis=1) for own in flat])
    tables = _decide(lambda part: rule.believe([own[part] for own in flat]), answered, coding)
    return {name: own.reshape(outputs[0].shape[:2]) for name, own in zip(names, tables, strict=True)}


def _decide(believe: Callable[[Array], Belief], answered: Array, coding: Coding) -> tuple[Array, Array, Array]:
    """For each place: its class as it is stored, that class's probability, and the conflict."""
    values, places = np.array(coding.values, coding.dtype), np.flatnonzero(answered)
    classes, (probability, conflict) = (
        np.full(answered.size, coding.nodata, coding.dtype),
        np.full((2, answered.size), np.nan, np.float32),
    )
    for first in range(0, places.size, step := max(BATCH_VALUES // values.size, 1)):
        belief = believe(part := places[first : first + step])
        classes[part], probability[part], conflict[part] = (
            values[first_best(belief.shares)],
            belief.shares.max(axis=1),
            belief.conflict,
        )
    return classes, probability, conflict
