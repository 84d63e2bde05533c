"""From each image's tallies to the scores of each model: overall, by image and by expert."""

from collections import defaultdict
from typing import Any

from segeval_dist.campaign import Campaign, Rules
from segeval_dist.measures import FAMILIES, ImageTallies
from segeval_dist.measures.family import Scope, Tally
from segeval_dist.result.classes import classes_found

FORMAT = 1

# One model's tallies by family, then by image and expert.
Grouped = dict[str, dict[tuple[str, str], Tally]]


def score_campaign(campaign: Campaign, tallies: ImageTallies, has_colours: bool) -> dict[str, Any]:
    rules = campaign.rules
    classes = classes_found(campaign, tallies, has_colours) if rules.classes is None else dict(enumerate(rules.classes))
    return {
        "format": FORMAT,
        "campaign": campaign.name,
        "classes": list(classes.values()),
        "models": {model: _score_model(model, tallies, classes, rules) for model in campaign.models},
    }


def _score_model(model: str, tallies: ImageTallies, classes: dict[int, str], rules: Rules) -> dict[str, Any]:
    overall: Grouped = defaultdict(dict)
    by_image: dict[str, Grouped] = defaultdict(lambda: defaultdict(dict))
    by_expert: dict[str, Grouped] = defaultdict(lambda: defaultdict(dict))
    for image, image_tallies in tallies.items():
        for key, tally in image_tallies.items():
            if key.model == model:
                for group in (overall, by_image[image], by_expert[key.expert]):
                    group[key.family] |= {} if tally is None else {(image, key.expert): tally}
    return _section(overall, classes, rules) | {
        "by_image": {image: _section(group, classes, rules) for image, group in by_image.items()},
        "by_expert": {expert: _section(group, classes, rules) for expert, group in by_expert.items()},
    }


def _section(grouped: Grouped, classes: dict[int, str], rules: Rules) -> dict[str, Any]:
    section: dict[str, Any] = {"scores": {}, "per_class": {}}
    for family, tallies in grouped.items():
        part = FAMILIES[family].score(Scope(tallies, classes, rules))
        section["scores"] |= part.pop("scores")
        for name, rates in part.pop("per_class", {}).items():
            section["per_class"].setdefault(name, {}).update(rates)
        section |= part
    return section
