"""A first campaign file for given layers. What cannot be known is marked, never guessed."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.campaign.settings import DEFAULT_GRADES
from segeval_dist.campaign.writing import campaign_text
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError
from segeval_dist.layers.formats import VECTOR_ENDINGS, Opener
from segeval_dist.layers.patterns import SLOT
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.vectors.features import Features
from segeval_dist.prepare.contents import contents_of, in_order
from segeval_dist.prepare.finding import GRADE_WORDS, Found
from segeval_dist.values import Value, are_other_codes, counted, folded

UNKNOWN = "?"
# Of a folder, this many files are read, spread over it.
SAMPLE = 50
_CLASS_WORDS = "class|substr|label|habitat|sediment|sub$|type|code"


@dataclass
class Entry:
    role: Role
    name: str
    keys: dict[str, Any]
    values: list[Value] = field(default_factory=list)
    is_vector: bool = False


@dataclass
class Draft:
    folder: Path  # where the campaign file will be
    runner: Runner
    comments: list[str] = field(default_factory=list)

    def text(self, layers: list[Found]) -> str:
        opener = Opener(Places(self.folder))
        entries = [entry for layer in layers for entry in self._entries(layer, opener)]
        experts, models = ([entry for entry in entries if entry.role is role] for role in (Role.EXPERT, Role.MODEL))
        if not experts or not models:
            missing = "--prediction" if experts else "--expert"
            failures = [comment for comment in self.comments if comment.startswith("Left out")]
            raise InputError("\n".join([*failures, f"A campaign needs a layer of each kind. Give one with {missing}."]))
        classes = self._classes(experts, models)
        self._attach_grades([entry for entry in entries if entry.role is Role.GRADES], experts)
        image: dict[str, Any] = dict([("sonar", _short(entry)) for entry in entries if entry.role is Role.SONAR][:1])
        if all(entry.is_vector for entry in entries):
            image["grid"] = {"resolution": UNKNOWN}
        image |= {"predictions": {e.name: _short(e) for e in models}, "experts": {e.name: _short(e) for e in experts}}
        name = "each" if any(SLOT in layer.path for layer in layers) else "image"
        keys: dict[str, Any] = {"classes": classes, "grades": DEFAULT_GRADES, "images": {name: image}}
        if classes is None:
            keys = {"measures": ["boundary"], **keys}
        head = f"A draft. Check each layer's role, name the classes, replace any '{UNKNOWN}', then run `segeval check`."
        return campaign_text(keys, [head, *dict.fromkeys(self.comments)])

    def _entries(self, layer: Found, opener: Opener) -> Iterator[Entry]:
        path = layer.path if "://" in layer.path else Path(os.path.relpath(layer.path, self.folder)).as_posix()
        if layer.skipped:
            self.comments.append(
                f"{path} misses {counted(len(layer.skipped), 'file')} of another kind, such as {layer.skipped[0]}."
            )
        if layer.role is Role.SONAR:
            yield Entry(layer.role, layer.name, {"path": path})
            return
        parts = _vector_layers(layer.files[0])
        for part in parts if len(parts) > 1 else [None]:
            entry = Entry(layer.role, part or layer.name, {"path": path} | ({"layer": part} if part else {}))
            try:
                self._read(entry, layer.files[:: -(-len(layer.files) // SAMPLE)], opener)
            except InputError as reason:
                self.comments.append(f"Left out: {reason}")
            else:
                yield entry

    def _read(self, entry: Entry, files: tuple[str, ...], opener: Opener) -> None:
        values: dict[Value, Value] = {}
        grades: set[Value] = set()
        for file in files:
            data = opener.open(LayerSpec(path=file, layer=entry.keys.get("layer")), f"'{entry.name}'")
            if isinstance(data, Features):
                if not entry.is_vector:
                    entry.is_vector, entry.keys = True, entry.keys | _vector_keys(data, entry.role)
                if graded := entry.keys.get("grades"):
                    grades |= set(contents_of(data, LayerSpec(field=graded["field"]), self.runner).values)
            contents = contents_of(data, LayerSpec(field=entry.keys.get("field")), self.runner)
            values = {folded(value): value for value in contents.values} | values
            if contents.fill is not None and entry.role is not Role.GRADES:
                self.comments.append(
                    f"{contents.fill} is a fill value, taken to mean no class. If it is one, add it to `classes`."
                )
        entry.values = in_order(list(values.values()))
        if grades:
            entry.keys["grades"] |= _grade_legend(in_order(list(grades)))

    def _classes(self, experts: list[Entry], models: list[Entry]) -> dict[Value, str] | None:
        """Also gives a legend to fill in to each layer that has other codes."""
        entries = [*experts, *models]
        names = {folded(v): v for e in reversed(entries) for v in e.values if e.is_vector and isinstance(v, str)}
        if names:
            fitting = [entry for entry in entries if all(folded(value) in names for value in entry.values)]
            classes: dict[Value, str] = {code: str(name) for code, name in enumerate(in_order(list(names.values())), 1)}
        else:
            fitting = [entry for entry in entries if not are_other_codes(set(entry.values), set(experts[0].values))]
            values = in_order(list({value for entry in fitting for value in entry.values}))
            classes = {value: f"class {value}" for value in values}
            if {0, 255} & set(values):
                self.comments.append(
                    "If 0 or 255 means no class, take it out of `classes` and give the layers a `nodata`."
                )
        if len(classes) > MAX_CLASSES:
            self.comments.append("The layers hold so many values that they are taken to be region ids.")
            return None
        for entry in entries:
            if entry not in fitting:
                entry.keys["classes"] = {value: names.get(folded(value), UNKNOWN) for value in entry.values}
        return classes

    def _attach_grades(self, grades: list[Entry], experts: list[Entry]) -> None:
        for entry in grades:
            owners = [expert for expert in experts if entry.name.startswith(expert.name) or len(experts) == 1]
            if owners:
                entry.keys |= _grade_legend(entry.values)
                max(owners, key=lambda expert: len(expert.name)).keys["grades"] = _short(entry)
            else:
                self.comments.append(f"{entry.keys['path']} seems to hold grades. Give it to its expert as `grades`.")


def _vector_layers(file: str) -> list[str]:
    if not file.lower().endswith(VECTOR_ENDINGS):
        return []
    from segeval_dist.layers.vectors.ogr import layer_names

    store, key = store_at(file, Places(Path())).split()
    found = store.find(key)
    return layer_names(store, found) if found else []


def _vector_keys(features: Features, role: Role) -> dict[str, Any]:
    graded = [name for name in features.fields if re.search(GRADE_WORDS, name.lower())]
    others = [name for name in features.fields if name not in graded]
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


def _grade_legend(values: list[Value]) -> dict[str, Any]:
    known = {*DEFAULT_GRADES, *range(len(DEFAULT_GRADES) + 1)}
    return {} if all(folded(value) in known for value in values) else {"classes": dict.fromkeys(values, UNKNOWN)}


def _short(entry: Entry) -> Any:
    return entry.keys if len(entry.keys) > 1 else entry.keys["path"]
