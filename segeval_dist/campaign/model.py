"""A campaign: its settings and its images, with the checks that need no file."""

import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationError
from pydantic import model_validator as check_model

from segeval_dist.campaign.fields import DISTINCT_NAMES, Name
from segeval_dist.campaign.places import Access, Places
from segeval_dist.campaign.problems import Problem, explain
from segeval_dist.campaign.sections import ExpertSpec, GridSpec, ImageSpec, LayerSpec, as_data
from segeval_dist.campaign.settings import Settings
from segeval_dist.campaign.yaml_file import YamlFile
from segeval_dist.errors import InputError, suggest

_ONLY_PREDICTIONS = "only a prediction can be a `probability`, and then without `classes` or `scores`"


class Campaign(Settings):
    """Images, their models' predictions and their experts' labels. The keys are those of a campaign file."""

    grid: GridSpec | None = None
    images: Annotated[dict[Name, ImageSpec], DISTINCT_NAMES, Field(min_length=1)]

    _file: Path | None = PrivateAttr(None)
    _is_named: bool = PrivateAttr(True)

    if TYPE_CHECKING:

        def __init__(self, /, **keys: Any) -> None: ...

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check a campaign file."""
        file = YamlFile(Path(path))
        try:
            campaign = cls(**{"name": file.path.stem, **file.content})
        except InputError as error:
            assert isinstance(error.__cause__, ValidationError)
            raise InputError(explain(error.__cause__, file.place_of)) from None
        campaign._file, campaign._is_named = file.path.absolute(), "name" in file.content
        return campaign

    @staticmethod
    def glance(path: Path) -> dict[str, str]:
        """The `name` and the `webhook` of a file that may be wrong elsewhere, where they can be told."""
        try:
            content = YamlFile(path).content
            keys = [key for key in ("name", "webhook") if content.get(key)]
            return as_data(Settings(**{key: content[key] for key in keys}))  # type: ignore[no-any-return]
        except InputError:
            return {}

    @classmethod
    def recorded(cls, keys: dict[str, Any], file: Path) -> Self:
        """As it was when a run read it from this file."""
        campaign = cls(**keys)
        campaign._file = file
        return campaign

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def source(self) -> str:
        """What messages call the campaign."""
        return str(self._file or "campaign")

    @property
    def places(self) -> Places:
        stores = {path: Access(**vars(store)) for path, store in self.stores.items()}
        return Places(self._file.parent if self._file else Path.cwd(), stores)

    @property
    def given_name(self) -> str | None:
        """None where it is only called after its file."""
        return self.name if self._is_named else None

    def identity(self, layer: LayerSpec) -> Hashable:
        """Equal for two layers of files that hold the same values."""
        files = tuple(self._real_path(path) if isinstance(path, str) else id(path) for path in layer.paths)
        return files, layer.layer, layer.variable, layer.band, str(layer.plane), layer.field

    def is_shared(self, expert: ExpertSpec) -> bool:
        """Whether an expert's labels serve several images, and so need not fit or touch each."""
        return expert.shared or (expert.is_of_files and self._uses_of_files[self.identity(expert)] > 1)

    def shares_labels(self, image: str) -> bool:
        """Whether any of an image's experts is shared."""
        return any(map(self.is_shared, self.images[image].present_experts.values()))

    def is_first_to_use(self, image: str, expert: str) -> bool:
        """Whether no earlier image has these labels. With `shared: true`, one outside the campaign may."""
        spec = self.images[image].present_experts[expert]
        return not spec.shared and (not spec.is_of_files or self._first_users[expert, self.identity(spec)] == image)

    def _real_path(self, path: str) -> str:
        if path not in self._real_paths:
            self._real_paths[path] = self.places.real(path)
        return self._real_paths[path]

    @cached_property
    def _real_paths(self) -> dict[str, str]:
        return {}

    @cached_property
    def _uses_of_files(self) -> Counter[Hashable]:
        return Counter(
            identity
            for image in self.images.values()
            for identity in {self.identity(expert) for expert in image.present_experts.values() if expert.is_of_files}
        )

    @cached_property
    def _first_users(self) -> dict[tuple[str, Hashable], str]:
        return {
            (expert, self.identity(spec)): name
            for name, image in reversed(self.images.items())
            for expert, spec in image.present_experts.items()
            if spec.is_of_files
        }

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(model for image in self.images.values() for model in image.predictions))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        if update and "images" in update:
            for derived in ("models", "_real_paths", "_uses_of_files", "_first_users"):
                vars(copy).pop(derived, None)
        return copy

    def known(self, noun: str, names: Iterable[str], choices: Collection[str]) -> list[str]:
        """Each of the names that a user chose, once."""
        for name in (chosen := list(dict.fromkeys(names))):
            if name not in choices:
                raise InputError(f"{self.source}: there is no {noun} '{name}'. {suggest(name, dict.fromkeys(choices))}")
        return chosen

    @check_model(mode="after")
    def _check_images(self) -> Self:
        models = self.models
        for name, image in self.images.items():
            for model in models:
                at = ("images", name, "predictions")
                if image.present_experts and model not in image.predictions:
                    mend = f"Add its map, or write `{model}: null` to count it as unclassified here"
                    raise Problem(f"the model '{model}' is missing. {mend}", *at)
                self._check_legend(image.predictions.get(model), (*at, model))
            for expert, layer in image.present_experts.items():
                self._check_expert(layer, ("images", name, "experts", expert))
            for key in ("sonar", "zones"):
                _refuse_keys_of_classes(getattr(image, key), ("images", name, key))
        return self

    def _check_expert(self, expert: ExpertSpec, at: tuple[str, ...]) -> None:
        self._check_legend(expert, at)
        named: list[tuple[str | None, tuple[str, ...]]] = [(expert.default_grade, ("default_grade",))]
        for key, layer in expert.parts.items():
            _refuse_keys_of_classes(layer, (*at, key))
            if key.endswith("link") and layer.classes is not None:
                raise Problem("a layer of links holds region ids, which need no legend. Remove `classes`", *at, key)
            named += [(grade, (key, "classes")) for grade in (layer.classes or {}).values()]
        for grade, keys in named:
            try:
                if grade is not None:
                    self.grade_code(grade)
            except KeyError:
                raise Problem(f"'{grade}' is not a grade. {suggest(str(grade), self.grades)}", *at, *keys) from None

    def _check_legend(self, layer: LayerSpec | None, at: tuple[str, ...]) -> None:
        if layer is None:
            return
        if layer.scale is not None and not layer.probability:
            raise Problem("`scale` is for a `probability`. Add that, or remove `scale`", *at, "scale")
        if layer.is_by_class and (layer.classes or layer.probability or layer.field):
            raise Problem("with a file for each class, remove `classes`, `field` and `probability`", *at)
        named = {
            "classes": [*(layer.classes or {}).values()],
            "probability": [layer.probability],
            "background": [getattr(layer, "background", None)],
            "path": list(layer.path) if layer.is_by_class else [],
        }
        if self.classes is None and layer.classes is None and not any(map(any, named.values())):
            return
        if self.classes is None:
            raise Problem("this layer names classes, so the campaign needs them. Add `classes` at the top", *at)
        if layer.probability and (at[2] != "predictions" or layer.scores or layer.classes):
            raise Problem(_ONLY_PREDICTIONS, *at)
        known = set(self.classes.values())
        for key, names in named.items():
            for name in filter(None, names):
                if name not in known:
                    mend = suggest(name, self.classes.values())
                    raise Problem(f"'{name}' is not one of the campaign's classes. {mend}", *at, key)


def _refuse_keys_of_classes(layer: LayerSpec | None, at: tuple[str, ...]) -> None:
    """For a layer that does not hold classes."""
    if layer is not None and (layer.probability or layer.scale is not None):
        raise Problem(_ONLY_PREDICTIONS, *at)
    if layer is not None and layer.is_by_class:
        raise Problem("only a prediction or an expert can have a file for each class. Give one path", *at, "path")
