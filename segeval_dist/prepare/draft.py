"""A first campaign file for given layers. What cannot be known is marked, never guessed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.campaign.settings import DEFAULT_GRADES
from segeval_dist.campaign.writing import campaign_text
from segeval_dist.engine.runners import Runner
from segeval_dist.errors import InputError
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.patterns import SLOT
from segeval_dist.prepare.draft_classes import draft_classes
from segeval_dist.prepare.draft_tiles import gather_loose_tiles, join_tiles
from segeval_dist.prepare.entries import UNKNOWN, Entry, EntryReader, grade_legend
from segeval_dist.prepare.finding import Found, role_by_name
from segeval_dist.values import counted

# Of a folder, this many files are read, spread over it.
SAMPLE = 50


@dataclass
class Draft:
    folder: Path  # where the campaign file will be
    runner: Runner
    comments: list[str] = field(default_factory=list)

    def text(self, layers: list[Found]) -> str:
        opener = Opener(Places(self.folder))
        entries = self._without_twins([entry for layer in layers for entry in self._entries(layer, opener)])
        entries = gather_loose_tiles(entries, opener)
        self._find_a_model(entries)
        experts, models = ([entry for entry in entries if entry.role is role] for role in (Role.EXPERT, Role.MODEL))
        if not experts or not models:
            missing = "--prediction" if experts else "--expert"
            failures = [comment for comment in self.comments if comment.startswith("Left out")]
            raise InputError("\n".join([*failures, f"A campaign needs a layer of each kind. Give one with {missing}."]))
        classes = draft_classes(experts, models, self.comments)
        join_tiles(entries, opener, self.comments)
        self._attach_grades([entry for entry in entries if entry.role is Role.GRADES], experts)
        image: dict[str, Any] = dict([("sonar", entry.short) for entry in entries if entry.role is Role.SONAR][:1])
        if all(entry.is_vector for entry in entries):
            image["grid"] = {"resolution": UNKNOWN}
        image["predictions"] = {entry.name: entry.short for entry in models}
        image["experts"] = {entry.name: entry.short for entry in experts}
        name = "each" if any(SLOT in entry.keys["path"] for entry in entries) else "image"
        keys: dict[str, Any] = {"classes": classes, "grades": DEFAULT_GRADES, "images": {name: image}}
        if classes is None:
            keys = {"measures": ["boundary"], **keys}
        head = f"A draft. Check each layer's role, name the classes, replace any '{UNKNOWN}', then run `segeval check`."
        return campaign_text(keys, [head, *dict.fromkeys(self.comments)])

    def _entries(self, layer: Found, opener: Opener) -> Iterator[Entry]:
        # On Windows, no relative path leads to another drive.
        is_near = "://" not in layer.path and Path(layer.path).absolute().drive == self.folder.drive
        path = Path(os.path.relpath(layer.path, self.folder)).as_posix() if is_near else layer.path
        if layer.skipped:
            self.comments.append(
                f"{path} misses {counted(len(layer.skipped), 'file')} of another kind, such as {layer.skipped[0]}."
            )
        if layer.folder_below:
            self.comments.append(f"{path} misses the maps in its folder '{layer.folder_below}'.")
        if layer.role is Role.SONAR:
            yield Entry(layer.role, layer.name, {"path": path}, layer.files)
            return
        reader = EntryReader(opener, self.runner, self.comments)
        parts = self._layer_names(layer.files[0], opener)
        for part in parts if len(parts) > 1 else [None]:
            keys = {"path": path} | ({"layer": part} if part else {})
            # Where the user gave no role, the name of a layer says more than that of its file.
            named_role = role_by_name(part) if part and not layer.has_given_role else None
            role = named_role if named_role in (Role.EXPERT, Role.MODEL) else layer.role
            entry = Entry(role or layer.role, part or layer.name, keys, layer.files)
            try:
                reader.read(entry, layer.files[:: -(-len(layer.files) // SAMPLE)])
            except InputError as reason:
                self.comments.append(f"Left out: {reason}")
            else:
                yield entry

    def _layer_names(self, file: str, opener: Opener) -> list[str]:
        request = opener.request(file, LayerSpec())
        try:
            return opener.layer_names(request)
        except InputError:
            # Reading the file gives the cause.
            return []

    def _without_twins(self, entries: list[Entry]) -> list[Entry]:
        """A layer that is given twice would be compared with itself, so it keeps one entry."""
        entries = [
            entry for at, entry in enumerate(entries) if not any(_is_repeat(entry, earlier) for earlier in entries[:at])
        ]
        for model in [entry for entry in entries if entry.role is Role.MODEL]:
            for expert in [entry for entry in entries if entry.role is Role.EXPERT and _are_twins(entry, model)]:
                has_other_experts = any(entry.role is Role.EXPERT and entry is not expert for entry in entries)
                dropped, kept = (expert, model) if has_other_experts else (model, expert)
                entries = [entry for entry in entries if entry is not dropped]
                self.comments.append(f"Left out '{dropped.name}' as {dropped.role}: it is also the {kept.role}.")
        return entries

    def _find_a_model(self, entries: list[Entry]) -> None:
        """A survey that has only polygons and points checks the polygons against the points."""
        polygons = [entry for entry in entries if entry.role is Role.EXPERT and not entry.is_points]
        has_points = any(entry.is_points for entry in entries)
        if (
            len(polygons) == 1
            and polygons[0].is_vector
            and has_points
            and all(e.role is not Role.MODEL for e in entries)
        ):
            polygons[0].role = Role.MODEL
            polygons[0].keys.pop("grades", None)
            self.comments.append(f"'{polygons[0].name}' is taken to be the map that the points check.")

    def _attach_grades(self, grades: list[Entry], experts: list[Entry]) -> None:
        for entry in grades:
            owners = [expert for expert in experts if entry.name.startswith(expert.name) or len(experts) == 1]
            if owners:
                entry.keys |= grade_legend(entry.values)
                max(owners, key=lambda expert: len(expert.name)).keys["grades"] = entry.short
            else:
                self.comments.append(f"{entry.keys['path']} seems to hold grades. Give it to its expert as `grades`.")


def _are_twins(first: Entry, second: Entry) -> bool:
    return bool(_real_files(first) & _real_files(second)) and first.keys.get("layer") == second.keys.get("layer")


def _is_repeat(entry: Entry, earlier: Entry) -> bool:
    return entry.role is earlier.role and _are_twins(entry, earlier) and _real_files(entry) == _real_files(earlier)


def _real_files(entry: Entry) -> set[str]:
    return {file if "://" in file else os.path.realpath(file) for file in entry.files}
