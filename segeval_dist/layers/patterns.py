"""Many images from one entry whose paths hold `{image}`. Files pair by the name that stands for it."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from segeval_dist.campaign import Campaign, ImageSpec, LayerSpec, Places
from segeval_dist.errors import InputError
from segeval_dist.layers.folders import matches_glob
from segeval_dist.layers.stores import store_at

SLOT = "{image}"

Matches = dict[str, dict[str, str]]  # by pattern, then by image: the path


def expand(campaign: Campaign) -> Campaign:
    """The campaign with its files as they are now. An image that is written out overrides a pattern's."""
    templates = {entry: patterns for entry, image in campaign.images.items() if (patterns := _patterns(image))}
    if not templates:
        return campaign
    matches = _match_all({pattern for patterns in templates.values() for pattern in patterns}, campaign.places)
    images: dict[str, ImageSpec] = {}
    for entry, image in campaign.images.items():
        if entry not in templates:
            images[entry] = image
            continue
        for name in sorted({name for pattern in templates[entry] for name in matches[pattern]}):
            if name in campaign.images and name not in templates:
                continue
            if name in images:
                raise InputError(f"{campaign.source}: two patterns give an image called '{name}'. Rename one's files.")
            images[name] = _fill(image, name, matches)
    return campaign.model_copy(update={"images": images})


class Entries:
    """The images that a campaign file asks for, whether or not their files are there."""

    def __init__(self, written: Campaign) -> None:
        self._written_out = {name: image for name, image in written.images.items() if not _patterns(image)}
        self._templates = [image for name, image in written.images.items() if name not in self._written_out]

    def find(self, name: str, paths: Iterable[str]) -> ImageSpec | None:
        """The entry of this name, or else the one with a pattern that would give the image one of these paths."""
        return self._written_out[name] if name in self._written_out else self.template(name, paths)

    def template(self, name: str, paths: Iterable[str]) -> ImageSpec | None:
        wanted = set(map(_comparable, paths))
        for template in self._templates:
            if any(_comparable(pattern.replace(SLOT, name)) in wanted for pattern in _patterns(template)):
                return template
        return None


def _comparable(path: str) -> str:
    return posixpath.normpath(_spelt(path).replace("\\", "/")).casefold()


def _is_pattern(path: object) -> bool:
    return isinstance(path, str) and SLOT in path


def _patterns(image: ImageSpec) -> list[str]:
    return [path for spec in image.layers() for path in spec.paths if _is_pattern(path)]


def _match_all(patterns: set[str], places: Places) -> Matches:
    children = cache(lambda path: store_at(path or ".", places).children())
    matches = {pattern: _match(pattern, children) for pattern in sorted(patterns)}
    # `{image}.png` also matches `a_grades.png`. A file is the longest pattern's.
    owners = {path: pattern for pattern in sorted(patterns, key=len) for path in matches[pattern].values()}
    return {
        pattern: {name: path for name, path in found.items() if len(owners[path]) == len(pattern)}
        for pattern, found in matches.items()
    }


def _match(pattern: str, children: Callable[[str], list[str]]) -> dict[str, str]:
    parts = pattern.replace("\\", "/").split("/")
    first = next(at for at, part in enumerate(parts) if SLOT in part)
    folder = "".join(f"{part}/" for part in parts[:first])
    entries = [entry for entry in children(folder) if not entry.startswith(".")]
    # Endings differ in case between systems, and macOS spells accents its own way.
    before, *after = map(_as_expression, _spelt(parts[first]).split(SLOT))
    expression = re.compile(before + "(.+)" + r"\1".join(after), re.IGNORECASE)
    found: dict[str, str] = {}
    for entry in entries:
        if not (match := expression.fullmatch(_spelt(entry))):
            continue
        name = match[1]
        path = _below(folder + entry, [part.replace(SLOT, name) for part in parts[first + 1 :]], children)
        if path and "*" in parts[first]:
            # All the files that the glob matches are this image's tiles.
            path = "/".join(parts).replace(SLOT, name)
        if path and found.setdefault(name, path) != path:
            raise InputError(f"{pattern}: both {found[name]} and {path} are the image '{name}'. Remove one.")
    # An empty folder is an expert who has not started. Anything else that gives no match is likely mistyped.
    if not found and (entries or not _exists(folder, children)):
        seen = f"Its folder holds names such as '{entries[0]}'" if entries else "There is no such folder"
        raise InputError(f"{pattern}: no file matches it. {seen}. Correct the pattern.")
    return found


def _as_expression(text: str) -> str:
    return ".*".join(map(re.escape, text.split("*")))


def _below(path: str, parts: list[str], children: Callable[[str], list[str]]) -> str | None:
    """The path that these further parts lead to, if there is one. From a glob on, they stay as they are written."""
    for at, part in enumerate(parts):
        if "*" in part:
            has_tiles = any(matches_glob(child, part) for child in children(path))
            return "/".join([path, *parts[at:]]) if has_tiles else None
        wanted = _spelt(part).casefold()
        child = next((child for child in children(path) if _spelt(child).casefold() == wanted), None)
        if child is None and part:
            return None
        path = f"{path}/{child}" if child else path
    return path


def _exists(folder: str, children: Callable[[str], list[str]]) -> bool:
    above, slash, name = folder.rstrip("/").rpartition("/")
    return name in children(above + slash)


def _spelt(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _fill(template: ImageSpec, name: str, matches: Matches) -> ImageSpec:
    def path_of(path: Any) -> Any:
        return matches[path].get(name) if _is_pattern(path) else path

    def own[Spec: LayerSpec](spec: Spec | None) -> Spec | None:
        if spec is None or not any(map(_is_pattern, spec.paths)):
            return spec
        if not spec.is_by_class:
            return spec.model_copy(update={"path": path}) if (path := path_of(spec.path)) else None
        # Tools write a mask only for the classes that an image has. Scores need every class.
        paths = {label: path for label, pattern in spec.path.items() if (path := path_of(pattern)) is not None}
        is_enough = len(paths) == len(spec.path) if spec.scores else bool(paths)
        return spec.model_copy(update={"path": paths}) if is_enough else None

    def required[Spec: LayerSpec](spec: Spec | None, owner: str) -> Spec | None:
        if spec is not None and own(spec) is None:
            missing = next(path for path in spec.paths if path_of(path) is None)
            raise InputError(
                f"{missing.replace(SLOT, name)}: there is no such file, but the image '{name}' is labelled and so "
                f"needs {owner}. Add it, or write that image out under `images`, with `null` for what it lacks."
            )
        return own(spec)

    experts = {}
    for expert, spec in template.present_experts.items():
        if (found := own(spec)) is not None:
            parts = {key: required(part, f"the {key} of '{expert}'") for key, part in spec.parts.items()}
            experts[expert] = found.model_copy(update=parts)
    predictions = {
        model: required(spec, f"a map of the model '{model}'") if experts else own(spec)
        for model, spec in template.predictions.items()
    }
    return template.model_copy(
        update={
            "sonar": own(template.sonar),
            "zones": required(template.zones, "its zones") if experts else None,
            "predictions": predictions,
            "experts": experts,
        }
    )
