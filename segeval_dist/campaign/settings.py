"""The campaign's settings: all its keys but the grid and the images."""

from fractions import Fraction
from itertools import pairwise
from math import lcm
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError
from pydantic import field_validator as check_field
from pydantic import model_validator as check_model

from segeval_dist.campaign.fields import DISTINCT_NAMES, DISTINCT_VALUES, Code, Name, Weight, as_list, stored
from segeval_dist.campaign.operation import Gates, Prefix, StoreSpec, Variable
from segeval_dist.campaign.problems import Problem, explain
from segeval_dist.campaign.rules import MAX_CLASSES, MAX_GRADES, MAX_TILE, Rules
from segeval_dist.campaign.sections import Section
from segeval_dist.errors import InputError
from segeval_dist.values import Value, folded, parse_colour

DEFAULT_GRADES = {"sure": Fraction(2, 3), "moderately sure": Fraction(1, 2), "not sure": Fraction(1, 3)}


class Sensitivity(Section):
    grades: dict[Name, tuple[Weight, ...]] = Field(default_factory=dict)  # further sets of weights, by name
    tiles: Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_TILE)], ...], BeforeValidator(as_list)] = ()


class Settings(Section):
    name: Name = "campaign"
    classes: Annotated[dict[Code, Name], Field(min_length=1, max_length=MAX_CLASSES), DISTINCT_VALUES] | None = None
    grades: Annotated[dict[Name, Weight], DISTINCT_NAMES, Field(min_length=1, max_length=MAX_GRADES)] = DEFAULT_GRADES
    tile: Annotated[int, Field(ge=1, le=MAX_TILE)] = 32
    measures: Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)] = (
        "confusion",
        "boundary",
    )
    unclassified: Literal["error", "ignore"] = "error"
    image_weights: Literal["labelled", "equal"] = "labelled"
    regions: Literal["labels", "connected"] = "labels"
    tolerance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.0
    dist: Literal["manhattan", "euclidean", "chebyshev"] = "manhattan"
    value_range: tuple[FiniteFloat, FiniteFloat] | None = None
    intervals: bool = True
    sensitivity: Sensitivity = Field(default_factory=Sensitivity)
    overviews: bool = True
    gates: Annotated[dict[Name, Gates], DISTINCT_NAMES] = Field({})
    webhook: Variable | None = None
    stores: dict[Prefix, StoreSpec] = Field({})

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(explain(error, lambda _: "campaign")) from error

    @property
    def rules(self) -> Rules:
        codes = [parse_colour(code) or 0 if isinstance(code, str) else code for code in self.classes or ()]
        ranks = {code: rank for rank, code in enumerate(sorted(codes))}
        return Rules(
            classes=None if self.classes is None else tuple(self.classes.values()),
            weights=tuple(self.grades.values()),
            tile=self.tile,
            ignore_unclassified=self.unclassified == "ignore",
            equal_images=self.image_weights == "equal",
            connected=self.regions == "connected",
            tolerance=self.tolerance,
            dist=self.dist,
            value_range=self.value_range,
            class_ranks=tuple(ranks[code] for code in codes),
            other_tiles=tuple(dict.fromkeys(self.sensitivity.tiles)),
            lenient="all" in self.measures,
        )

    @property
    def grade_codes(self) -> dict[Value, int]:
        """The stored code of each grade, by that code and by its folded name."""
        by_name = {folded(stored(name)): code for code, name in enumerate(self.grades, 1)}
        return {code: code for code in by_name.values()} | by_name

    def grade_code(self, grade: str) -> int:
        if grade in self.grades:
            return list(self.grades).index(grade) + 1
        return self.grade_codes[folded(stored(grade))]

    @check_field("classes")
    @classmethod
    def _check_classes(cls, classes: dict[Value, str] | None) -> dict[Value, str] | None:
        codes: dict[str, Value] = {}
        for code, name in (classes or {}).items():
            if codes.setdefault(name, code) != code:
                raise ValueError(
                    f"codes {codes[name]} and {code} are both named '{name}'. Rename one, or merge them "
                    "in the layers' own `classes`"
                )
        return classes

    @check_field("grades")
    @classmethod
    def _check_grades(cls, grades: dict[str, Fraction]) -> dict[str, Fraction]:
        for surer, other in pairwise(grades):
            if grades[other] > grades[surer]:
                raise ValueError(
                    f"'{other}' weighs more than '{surer}' before it. List the surest grade first: "
                    "the stored codes are 1, 2, 3 in this order"
                )
        return grades

    @check_field("value_range")
    @classmethod
    def _check_range(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("write the lowest value first, as in [-60, 0]")
        return bounds

    @check_model(mode="after")
    def _check_sensitivity(self) -> Self:
        for name, weights in self.sensitivity.grades.items():
            if len(weights) != len(self.grades):
                raise Problem(
                    f"give one weight for each of the {len(self.grades)} grades", "sensitivity", "grades", name
                )
        if lcm(self.tile, *self.sensitivity.tiles) > MAX_TILE:
            mend = f"have no common multiple up to {MAX_TILE}. Use sizes such as 16, 64 and 128"
            raise Problem(f"these sizes and `tile` {mend}", "sensitivity", "tiles")
        return self
