"""The confusion scores again from the same tallies: by zone, under other grade weights, and at other tile sizes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.measures import SCORES
from segeval_dist.measures.confusion import score_overlap, score_overlaps
from segeval_dist.measures.family import Scope
from segeval_dist.measures.overlap import OTHER_TILES, OVERLAP, PLACE, ZONE, Overlap
from segeval_dist.values import Json


def by_zone(scope: Scope, names: Mapping[str, Mapping[int, str]]) -> Json:
    """`names` are each image's zones by value. A value without a name is its own."""
    parts = defaultdict(list)
    for (image, _), overlap in scope.of(OVERLAP).items():
        zones = overlap.keys[:, ZONE]
        for zone in np.unique(zones[zones != NONE]).tolist():
            parts[names[image].get(zone, str(zone))].append(overlap.where(zones == zone))
    return {name: score_overlap(Overlap.stack(own), scope) for name, own in parts.items()}


def sensitivity(scopes: Mapping[str, Scope], schemes: Mapping[str, Sequence[Fraction]]) -> Json:
    """`scopes` are the models' whole ones."""
    rules = next(iter(scopes.values())).rules
    first = rules.weights[0]
    usual = {
        "as given": rules.weights,
        "equal": [first] * len(rules.weights),
        "steeper": [weight * weight / first for weight in rules.weights],
        "surest only": [first, *[Fraction(0)] * (len(rules.weights) - 1)],
    }
    overlaps = {model: Overlap.stack(scope.of(OVERLAP).values()).without_cells() for model, scope in scopes.items()}
    others = {model: Overlap.stack(scope.of(OTHER_TILES).values()) for model, scope in scopes.items()}
    weightings = usual | dict(schemes)
    cases = [(overlaps, replace(rules, weights=tuple(weights))) for weights in weightings.values()] + [
        ({model: own.where(own.keys[:, PLACE] == tile) for model, own in others.items()}, replace(rules, tile=tile))
        for tile in rules.other_tiles
    ]
    tables = [(own[model], scope._replace(rules=changed)) for own, changed in cases for model, scope in scopes.items()]
    scored = iter(score_overlaps(tables))
    outcomes = (_ranked({model: next(scored)["scores"] for model in scopes}) for _ in cases)
    return {
        "grades": {name: {"weights": list(map(float, own))} | next(outcomes) for name, own in weightings.items()},
        "tiles": {str(tile): next(outcomes) for tile in rules.other_tiles},
    }


def _ranked(scores: Mapping[str, Json]) -> Json:
    def ranked(key: str) -> list[str]:
        defined = [model for model in scores if scores[model][key] is not None]
        return sorted(defined, key=lambda model: abs(scores[model][key] - SCORES[key].best))

    return {"scores": scores, "ranking": {key: ranked(key) for key in next(iter(scores.values()))}}
