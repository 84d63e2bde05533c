"""The campaign's keys and the checks that need no file."""

import os
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError
from pydantic import field_validator as check_field
from pydantic import model_validator as check_model

from segeval_dist.campaign.fields import DISTINCT_NAMES, DISTINCT_VALUES, Code, Name, Weight, as_list, stored
from segeval_dist.campaign.problems import Problem, explain
from segeval_dist.campaign.rules import MAX_CLASSES, MAX_GRADES, MAX_TILE, Rules
from segeval_dist.campaign.sections import ExpertSpec, GridSpec, ImageSpec, LayerSpec, Section
from segeval_dist.campaign.yaml_file import YamlFile
from segeval_dist.errors import InputError, suggest
from segeval_dist.values import Value, folded

DEFAULT_GRADES = {"sure": Fraction(2, 3), "moderately sure": Fraction(1, 2), "not sure": Fraction(1, 3)}


class Campaign(Section):
    """Images, their models' predictions and their experts' labels. The keys are those of a campaign file."""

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
    grid: GridSpec | None = None
    images: Annotated[dict[Name, ImageSpec], DISTINCT_NAMES, Field(min_length=1)]

    _file: Path | None = PrivateAttr(None)

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(explain(error, lambda _: "campaign")) from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a campaign file."""
        file = YamlFile(Path(path))
        try:
            campaign = cls(**{"name": file.path.stem, **file.content})
        except InputError as error:
            assert isinstance(error.__cause__, ValidationError)
            raise InputError(explain(error.__cause__, file.place_of)) from None
        campaign._file = file.path.absolute()
        return campaign

    @property
    def source(self) -> str:
        """What messages call the campaign."""
        return str(self._file or "campaign")

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._file.parent if self._file else Path.cwd()

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(model for image in self.images.values() for model in image.predictions))

    @property
    def rules(self) -> Rules:
        return Rules(
            classes=None if self.classes is None else tuple(self.classes.values()),
            weights=tuple(self.grades.values()),
            tile=self.tile,
            ignore_unclassified=self.unclassified == "ignore",
            equal_images=self.image_weights == "equal",
        )

    @property
    def grade_codes(self) -> dict[Value, int]:
        """The stored code of each grade, by that code and by its folded name."""
        by_name = {folded(stored(name)): code for code, name in enumerate(self.grades, 1)}
        return {code: code for code in by_name.values()} | by_name

    def grade_code(self, grade: str) -> int:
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

    @check_model(mode="after")
    def _check_images(self) -> Self:
        models = self.models
        if not models:
            raise Problem("there is nothing to score. Give an image `predictions`", "images")
        if not any(image.present_experts for image in self.images.values()):
            raise Problem("there is nothing to score. Give an image `experts`", "images")
        for name, image in self.images.items():
            for model in models:
                at = ("images", name, "predictions")
                if image.present_experts and model not in image.predictions:
                    mend = f"Add its map, or write `{model}: null` to count it as unclassified here"
                    raise Problem(f"the model '{model}' is missing. {mend}", *at)
                self._check_legend(image.predictions.get(model), (*at, model))
            for expert, layer in image.present_experts.items():
                self._check_expert(layer, ("images", name, "experts", expert))
        return self

    def _check_expert(self, expert: ExpertSpec, at: tuple[str, ...]) -> None:
        self._check_legend(expert, at)
        named: list[tuple[str | None, tuple[str, ...]]] = [(expert.default_grade, ("default_grade",))]
        for key, layer in expert.parts.items():
            named += [(grade, (key, "classes")) for grade in (layer.classes or {}).values()]
        for grade, keys in named:
            try:
                if grade is not None:
                    self.grade_code(grade)
            except KeyError:
                raise Problem(f"'{grade}' is not a grade. {suggest(str(grade), self.grades)}", *at, *keys) from None

    def _check_legend(self, layer: LayerSpec | None, at: tuple[str, ...]) -> None:
        if layer is None or (layer.classes is None and not layer.scores):
            return
        if self.classes is None:
            raise Problem("a legend or scores need the campaign's classes. Add `classes` at the top", *at)
        known = set(self.classes.values())
        for name in (layer.classes or {}).values():
            if name is not None and name not in known:
                mend = suggest(name, self.classes.values())
                raise Problem(f"'{name}' is not one of the campaign's classes. {mend}", *at, "classes")
