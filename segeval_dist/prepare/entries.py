"""One layer of a drafted campaign: its keys, and the values that it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import LayerSpec
from segeval_dist.campaign.settings import DEFAULT_GRADES
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError
from segeval_dist.layers.declared_names import bare_band_name
from segeval_dist.layers.legend import CONTINUOUS
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.spelling import distinct_names
from segeval_dist.layers.vectors.features import Features
from segeval_dist.prepare.contents import contents_of, holds_shares, in_order
from segeval_dist.prepare.finding import GRADE_WORDS
from segeval_dist.values import Value, folded

UNKNOWN = "?"
_CLASS_WORDS = "class|substr|label|habitat|sediment|sub$|type|code"


@dataclass
class Entry:
    role: Role
    name: str
    keys: dict[str, Any]
    files: tuple[str, ...]
    values: list[Value] = field(default_factory=list)  # for scores, the bands from 0
    names: dict[Value, str] = field(default_factory=dict)  # that the layer itself gives to its values
    is_vector: bool = False
    is_points: bool = False

    @property
    def short(self) -> Any:
        """As the campaign file has it: just the path, if that says all."""
        return self.keys if len(self.keys) > 1 else self.keys["path"]


@dataclass
class EntryReader:
    opener: Opener
    runner: Runner
    comments: list[str]

    def read(self, entry: Entry, files: Sequence[str]) -> None:
        """Fill in an entry from some of its files."""
        if entry.role is not Role.GRADES and (scores := self._as_scores(entry, files[0])):
            self._read_scores(entry, scores)
            return
        values, grades = list[Value](), set[Value]()
        for file in files:
            data = self.opener.open(LayerSpec(path=file, layer=entry.keys.get("layer")), f"'{entry.name}'")
            if isinstance(data, Features):
                if not entry.is_vector:
                    entry.is_vector, entry.is_points = True, data.is_points
                    entry.keys |= _vector_keys(data, entry.role)
                if graded := entry.keys.get("grades"):
                    grades |= set(contents_of(data, LayerSpec(field=graded["field"]), self.runner).values)
            contents = contents_of(data, LayerSpec(field=entry.keys.get("field")), self.runner)
            if any(isinstance(value, float) for value in contents.values):
                self._read_continuous(entry, file, contents.values)
                return
            values += contents.values
            entry.names = contents.names | entry.names
            if contents.fill is not None and entry.role is not Role.GRADES:
                self.comments.append(
                    f"{contents.fill} is a fill value, taken to mean no class. If it is one, add it to `classes`."
                )
        entry.values = in_order(distinct_names(values))
        if entry.is_vector:
            entry.names = {value: value for value in entry.values if isinstance(value, str)} | entry.names
        if grades:
            entry.keys["grades"] |= grade_legend(in_order(list(grades)))

    def _as_scores(self, entry: Entry, file: str) -> Raster | None:
        """The file as bands of scores, if it has several bands and is not plainly a picture."""
        spec = LayerSpec(path=file, layer=entry.keys.get("layer"))
        try:
            bands = self.opener.open(spec.model_copy(update={"scores": True}), f"'{entry.name}'")
        except InputError:
            return None
        if not isinstance(bands, Raster) or (bands.bands or 1) < 2:
            return None
        try:
            plain = self.opener.open(spec, f"'{entry.name}'")
            values = contents_of(plain, spec, self.runner).values
        except InputError:
            return bands if not bands.is_picture or holds_shares(bands) or bands.dtype.kind == "f" else None
        # Pure red, green and blue add up to a whole too, but they are a picture's.
        is_painted = all(value in (0, "#ff0000", "#00ff00", "#0000ff") for value in values)
        return bands if not is_painted and holds_shares(bands) else None

    def _read_scores(self, entry: Entry, raster: Raster) -> None:
        entry.values = list(range(raster.bands or 1))
        names = [bare_band_name(name) for name in raster.band_names]
        is_sure = holds_shares(raster)
        if all(names) and len(set(names)) == raster.bands and not any(re.search(r"\d$", name) for name in names):
            entry.names = dict(enumerate(names))
        entry.keys["scores"] = True if is_sure else UNKNOWN
        if not is_sure:
            self.comments.append(
                f"'{entry.name}' has {raster.bands} bands. If they are the scores of the classes, write "
                "`scores: true`. Else choose one with `band` or `plane`, in the place of `scores`."
            )

    def _read_continuous(self, entry: Entry, file: str, values: list[Value]) -> None:
        if entry.role is not Role.MODEL or not all(0 <= float(value) <= 1 for value in values):
            raise InputError(f"{file}: it {CONTINUOUS}.")
        as_probability(entry, self.comments)


def as_probability(entry: Entry, comments: list[str]) -> None:
    entry.keys["probability"] = UNKNOWN
    if entry.values and int(entry.values[-1]) <= 100:
        entry.keys["scale"] = UNKNOWN
    entry.values = []
    comments.append(f"'{entry.name}' looks like one class's probability. Name that class as its `probability`.")


def grade_legend(values: list[Value]) -> dict[str, Any]:
    known = {*DEFAULT_GRADES, *range(len(DEFAULT_GRADES) + 1)}
    return {} if all(folded(value) in known for value in values) else {"classes": dict.fromkeys(values, UNKNOWN)}


def _vector_keys(features: Features, role: Role) -> dict[str, Any]:
    graded = [name for name in features.fields if re.search(GRADE_WORDS, name.lower())]
    others = [name for name in features.telling_fields or features.fields if name not in graded]
    if not others:
        raise InputError(f"{features.name}: it has no field that could hold a class.")
    if features.is_points and role is Role.MODEL:
        raise InputError(f"{features.name}: points cannot be a prediction.")
    likely = [name for name in others if re.search(_CLASS_WORDS, name.lower())] or others
    # Among equally likely fields, classes repeat the most, but do differ.
    variety = {name: len(set(features.values(name)) - {None}) for name in likely}
    chosen = min(likely, key=lambda name: (variety[name] < 2, variety[name]))
    keys: dict[str, Any] = {"field": chosen} | ({} if features.crs else {"crs": UNKNOWN})
    return keys | ({"grades": {"field": graded[0]}} if graded and role is Role.EXPERT else {})
