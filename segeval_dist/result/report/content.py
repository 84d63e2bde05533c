"""What the report says, worked out from a result. The templates only lay it out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from segeval_dist import colours
from segeval_dist.measures import FAMILIES, SCORES
from segeval_dist.measures.family import Score
from segeval_dist.measures.rates import share
from segeval_dist.result.digest import notes_of, scope_of
from segeval_dist.result.evidence import loss_sentences
from segeval_dist.result.gate_words import describe, had_no_baseline
from segeval_dist.result.input_notes import labelled_text
from segeval_dist.result.tables import UNCLASSIFIED
from segeval_dist.result.verdicts import findings, headline
from segeval_dist.values import Json

MATRIX_CLASSES = 24
MISTAKES = 8
IMAGE_SCORES = 6


class Mark(NamedTuple):
    name: str
    colour: str | None  # None for the experts
    value: float
    interval: Sequence[float] | None
    note: str = ""


class Scale(NamedTuple):
    """One score's marks, on an axis with round ends."""

    score: Score
    marks: list[Mark]
    low: float
    high: float

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


class Cell(NamedTuple):
    row: int
    column: int
    share: float  # of its row
    of_errors: float
    pixels: int

    @property
    def colour(self) -> str:
        if self.row == self.column:
            return colours.ramp(colours.RIGHTS, self.share)
        # Mistakes of a few percent matter, and must not look like none.
        return colours.ramp(("#ffffff", *colours.ERRORS[1:]), self.share**0.6)


class Matrix(NamedTuple):
    columns: list[int]
    rows: list[list[Cell]]
    mistakes: list[Cell]
    hidden: int


@dataclass(frozen=True)
class Report:
    document: Json
    exhibits: Json
    picture: Callable[[str], str]  # the address of one, from its digest
    link: Callable[..., str] | None = None  # to the map viewer, in the dashboard

    @property
    def models(self) -> Json:
        return dict(self.document["models"])

    @cached_property
    def names(self) -> list[str]:
        """Of the matrix's columns."""
        return [*self.document["classes"], UNCLASSIFIED]

    @cached_property
    def headline(self) -> str | None:
        return headline(self.document["models"])

    @property
    def scope(self) -> str:
        return scope_of(self.document)

    @property
    def ceiling(self) -> Json | None:
        ceiling: Json | None = self.document.get("experts", {}).get("ceiling")
        return ceiling

    @property
    def gates(self) -> list[tuple[str, str]]:
        """How each went, and why. The failed ones come first."""
        outcomes = sorted(self.document.get("gates", ()), key=lambda outcome: outcome["passed"] is not False)
        return [(_gate_state(outcome), describe(outcome)) for outcome in outcomes]

    def losses(self) -> list[str]:
        return loss_sentences(self.document)

    def findings(self) -> list[str]:
        return list(findings(self.document))

    def labelled(self, image: str, layer: Json) -> str:
        return labelled_text(self.document["run"]["inputs"][image], layer) if "labelled" in layer else ""

    def notes(self) -> list[str]:
        return notes_of(self.document)

    def model_colour(self, model: str) -> str:
        return colours.model_colour(list(self.document["models"]).index(model))

    def class_colour(self, at: int) -> str:
        return colours.class_colour(at) if at < len(self.names) - 1 else colours.UNCLASSIFIED

    def scores(self, in_summary: bool = True, per_class: bool = False) -> list[Score]:
        """Those that some model has."""
        sections = [
            scores
            for model in self.document["models"].values()
            for scores in (model["per_class"].values() if per_class else [model["scores"]])
        ]
        chosen = (score for score in SCORES.values() if score.in_summary or not in_summary)
        return [score for score in chosen if any(own.get(score.key) is not None for own in sections)]

    def image_scores(self) -> list[Score]:
        """The first of each family, and then the others."""
        scores = self.scores()
        firsts = [next((own for own in family.scores if own in scores), None) for family in FAMILIES.values()]
        chosen = list(dict.fromkeys([*filter(None, firsts), *scores]))[:IMAGE_SCORES]
        return [score for score in scores if score in chosen]

    def glossary(self) -> list[Score]:
        experts = FAMILIES["experts"].scores if "experts" in self.document else ()
        return [*self.scores(False), *self.scores(False, per_class=True), *experts]

    def scale(self, score: Score) -> Scale:
        marks = list(self._marks(score.key))
        ends = [end for mark in marks for end in (mark.value, *(mark.interval or ()))]
        unit = 10.0 ** floor(log10(max(max(ends) - min(ends), abs(max(ends)) / 20, 1e-3)))
        low, high = floor(min(ends) / unit - 0.05) * unit, ceil(max(ends) / unit + 0.05) * unit
        low, high = low if score.low is None else max(low, score.low), min(high, score.high or high)
        return Scale(score, marks, low, high)

    def _marks(self, key: str) -> Iterator[Mark]:
        for name, model in self.document["models"].items():
            if (value := model["scores"].get(key)) is not None:
                interval, note = (model.get(part, {}).get(key) for part in ("intervals", "interval_notes"))
                yield Mark(name, self.model_colour(name), value, interval, note or "")
        if self.ceiling and (value := self.ceiling["scores"].get(key)) is not None:
            yield Mark("experts", None, value, None)

    def matrix(self, model: str) -> Matrix:
        confusion = self.document["models"][model]["confusion"]
        weighted = np.array(confusion["weighted"]).reshape(-1, len(self.names))
        wrong = weighted * (1 - np.eye(*weighted.shape))
        shares = np.nan_to_num(share(weighted, weighted.sum(axis=1, keepdims=True)))
        of_errors = np.nan_to_num(share(wrong, wrong.sum()))

        def cell(row: int, column: int) -> Cell:
            return Cell(row, column, shares[row, column], of_errors[row, column], confusion["pixels"][row][column])

        involved = wrong.sum(axis=1) + wrong.sum(axis=0)[:-1]
        shown = sorted((-involved).argsort(kind="stable")[:MATRIX_CLASSES].tolist())
        columns = shown + [len(weighted)] * bool(weighted[:, -1].any())
        worst = (divmod(at, len(self.names)) for at in (-wrong).argsort(axis=None, kind="stable")[:MISTAKES].tolist())
        rows = [[cell(row, column) for column in columns] for row in shown]
        return Matrix(columns, rows, [cell(*at) for at in worst if wrong[at]], len(weighted) - len(shown))

    def comparisons(self) -> list[Json]:
        keys = {score.key for score in self.scores()}
        return [entry for entry in self.document.get("comparisons", ()) if entry["score"] in keys]

    def overviews(self, model: str) -> list[tuple[str, str, float | None]]:
        """Each image, its picture and its headline score. The worst come first."""
        key, sections = self.headline or "", self.document["models"][model]["by_image"]
        found = [
            (image, digest, sections[image]["scores"].get(key))
            for image, digest in self.exhibits.get("overviews", {}).get(model, {}).items()
        ]
        return sorted(found, key=lambda own: 0 if own[2] is None else -abs(own[2] - (SCORES[key].best or 0)))

    def places(self, model: str | None) -> list[Json]:
        return [place for place in self.exhibits.get("places", ()) if place["model"] == model]


def _gate_state(outcome: Json) -> str:
    if had_no_baseline(outcome):
        return "no baseline"
    return {True: "passed", False: "failed", None: "not checked"}[outcome["passed"]]
