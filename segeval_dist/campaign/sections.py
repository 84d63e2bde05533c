"""The keys of an image and its layers."""

import os
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic import field_validator as check_field
from pydantic import model_validator as check_model

from segeval_dist.campaign.fields import DISTINCT_NAMES, DISTINCT_VALUES, Name, Scale, Stored, as_list, as_plane
from segeval_dist.campaign.places import without_credentials
from segeval_dist.campaign.problems import Problem
from segeval_dist.errors import suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def _as_mapping(cls, value: Any) -> Any:
        return value

    @check_model(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        value = cls._as_mapping(value)
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise Problem(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}", key)
        return value


class LayerSpec(Section):
    # A file, a folder, a glob or an array; or one of those for each class. An expert's further layers may have none,
    # and be another field of the expert's own file.
    path: Any = None
    nodata: Annotated[tuple[Stored, ...] | None, BeforeValidator(as_list)] = None
    classes: Annotated[dict[Stored, Name | None] | None, DISTINCT_VALUES] = None
    offset: tuple[int, int] | None = None
    crs: Name | None = None
    datum_shift: Literal["none"] | None = None
    band: int | None = None
    variable: Name | None = None
    plane: Annotated[Any, BeforeValidator(as_plane)] = None
    scores: bool = False
    probability: Name | None = None  # of this class
    scale: Scale | None = None  # of a probability's stored numbers
    field: Name | None = None
    layer: Name | None = None
    encoding: Name | None = None
    x: Name | None = None
    y: Name | None = None

    @property
    def uses_mask(self) -> bool:
        """`nodata: []` says that every pixel has a class, a transparent one too."""
        return self.nodata != ()

    @property
    def is_by_class(self) -> bool:
        """Whether `path` gives a file for each class."""
        return isinstance(self.path, dict)

    @property
    def paths(self) -> list[Any]:
        """Its one path or array, or those of its classes."""
        return list(self.path.values()) if self.is_by_class else [self.path]

    @property
    def is_of_files(self) -> bool:
        return all(isinstance(path, str | None) for path in self.paths)

    @classmethod
    def _as_mapping(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"path": value}

    @check_field("path")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        if isinstance(path, dict) and path:
            return {str(name).strip(): _one_path(file) for name, file in path.items()}
        return _one_path(path)


def _one_path(path: Any) -> Any:
    if isinstance(path, str | os.PathLike) and os.fspath(path).strip():
        return without_credentials(os.fspath(path))
    if not hasattr(path, "shape") and not hasattr(path, "data_vars"):
        raise ValueError("a path is needed here")
    return path


class FileSpec(LayerSpec):
    path: Any


class ExpertSpec(FileSpec):
    grades: LayerSpec | None = None
    boundary_grades: LayerSpec | None = None
    must_link: LayerSpec | None = None
    cannot_link: LayerSpec | None = None
    default_grade: Name | None = None
    background: Name | None = None  # the class of what the expert left blank
    shared: bool = False  # with images that the campaign does not list

    @property
    def explains_blanks(self) -> bool:
        """`background: null` says that they are unknown, which leaving the key out does not."""
        return "background" in self.model_fields_set

    @property
    def parts(self) -> dict[str, LayerSpec]:
        """The further layers that it has, by key."""
        return {
            key: part
            for key in ("grades", "boundary_grades", "must_link", "cannot_link")
            if (part := getattr(self, key)) is not None
        }

    @check_model(mode="after")
    def _check_parts(self) -> Self:
        for key, part in self.parts.items():
            if part.path is None and part.field is None:
                raise Problem("a `path` is needed here, or a `field` of the expert's own file", key)
        return self


class GridSpec(Section):
    like: Name | None = None  # the name of a layer
    crs: Name | None = None
    resolution: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    @classmethod
    def _as_mapping(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"like": value}

    @check_model(mode="after")
    def _check_choice(self) -> Self:
        if (self.like is None) == (self.resolution is None) or (self.like and self.crs):
            raise ValueError(
                "give the name of a layer, or a CRS and a cell size as in {crs: EPSG:32630, resolution: 0.5}"
            )
        return self


class ImageSpec(Section):
    sonar: FileSpec | None = None
    predictions: Annotated[dict[Name, FileSpec | None], DISTINCT_NAMES] = {}
    experts: Annotated[dict[Name, ExpertSpec | None], DISTINCT_NAMES] = {}
    zones: FileSpec | None = None
    grid: GridSpec | None = None

    @check_field("predictions", "experts", mode="before")
    @classmethod
    def _allow_empty(cls, layers: Any) -> Any:
        return {} if layers is None else layers

    @property
    def present_experts(self) -> dict[str, ExpertSpec]:
        return {name: expert for name, expert in self.experts.items() if expert is not None}

    def layers(self) -> Iterator[LayerSpec]:
        yield from filter(None, [self.sonar, self.zones, *self.predictions.values()])
        for expert in self.present_experts.values():
            yield from (expert, *expert.parts.values())


def as_data(value: Any, locate: Callable[[str], str] = str) -> Any:
    """Sections as a campaign file would have them, with only the keys that were given."""
    if isinstance(value, Section):
        keys = {key: getattr(value, key) for key in type(value).model_fields if key in value.model_fields_set}
        if isinstance(value, LayerSpec) and value.is_by_class:
            keys["path"] = {name: locate(path) for name, path in value.path.items()}
        elif isinstance(value, LayerSpec) and value.path:
            keys["path"] = locate(value.path)
        value = keys
    if isinstance(value, Mapping):
        return {key: as_data(part, locate) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [as_data(part, locate) for part in value]
    return str(value) if isinstance(value, Fraction) else value
