"""A run's tallies as the history keeps them, so that it can be scored again on some of its images and experts.

These classes are the stored form itself, so a change to a field needs a migration.
"""

import json
from collections import defaultdict
from fractions import Fraction
from typing import Literal

from pydantic import BaseModel

from segeval_dist.campaign import Rules
from segeval_dist.history.writing import as_json, digest_of
from segeval_dist.measures import FAMILIES, TALLIERS
from segeval_dist.measures.family import Family, Tally
from segeval_dist.result.scoring import Scorer
from segeval_dist.values import Json


class StoredSettings(BaseModel):
    """Those that turn tallies into scores. The others have done their work by then."""

    classes: list[tuple[int, str]]  # each with the value that tallies give it
    grade_weights: list[str]  # as fractions
    tile: int
    unclassified: Literal["error", "ignore"]
    image_weights: Literal["labelled", "equal"]
    tolerance: float

    def rules(self) -> Rules:
        return Rules(
            classes=tuple(name for _, name in self.classes),
            weights=tuple(map(Fraction, self.grade_weights)),
            tile=self.tile,
            ignore_unclassified=self.unclassified == "ignore",
            equal_images=self.image_weights == "equal",
            tolerance=self.tolerance,
        )


class StoredTallies(BaseModel):
    format: Literal[1] = 1
    settings: StoredSettings
    pixel_metres: dict[str, float]  # by image
    versions: dict[str, int]  # by tallier
    # By model ("" for the experts among themselves), tallier and image: the digest of a document of tallies by expert.
    digests: dict[str, dict[str, dict[str, str]]]

    def digests_of(self, model: str | None, tallier: str) -> dict[str, str]:
        """By image."""
        return self.digests.get(model or "", {}).get(tallier, {})

    def is_outdated_for(self, family: Family) -> bool:
        """Whether the family's tallies were kept in a form other than today's."""
        return any(self.versions.get(tallier.id, tallier.version) != tallier.version for tallier in family.talliers)


def store_tallies(scorer: Scorer) -> tuple[StoredTallies, dict[str, bytes]]:
    """With the documents that it names, by digest."""
    versions = {tallier.id: tallier.version for name in scorer.families for tallier in FAMILIES[name].talliers}
    digests: dict[str, dict[str, dict[str, str]]] = {}
    documents = {}
    for name, image in scorer.images.items():
        groups: dict[tuple[str, str], Json] = defaultdict(dict)
        for key, tally in image.tallies.items():
            if key.tallier in versions and not key.beside:
                groups[key.model, key.tallier][key.expert] = tally.to_stored()
        for (model, tallier), by_expert in groups.items():
            document = as_json({"tallier": tallier, "version": versions[tallier], "by_expert": by_expert})
            documents[digest := digest_of(document)] = document
            digests.setdefault(model, {}).setdefault(tallier, {})[name] = digest
    stored = StoredTallies(settings=_settings(scorer), pixel_metres=scorer.metres, versions=versions, digests=digests)
    return stored, documents


def read_tallies(document: bytes) -> dict[str, Tally]:
    """One image's tallies of one kind, by expert."""
    stored = json.loads(document)
    kind: type[Tally] = TALLIERS[stored["tallier"]].kind
    return {expert: kind.from_stored(tally) for expert, tally in stored["by_expert"].items()}


def _settings(scorer: Scorer) -> StoredSettings:
    rules = scorer.rules
    return StoredSettings(
        classes=list(scorer.classes.items()),
        grade_weights=[str(weight) for weight in rules.weights],
        tile=rules.tile,
        unclassified="ignore" if rules.ignore_unclassified else "error",
        image_weights="equal" if rules.equal_images else "labelled",
        tolerance=rules.tolerance,
    )
