"""From the files and folders that a user names to layers: their roles, names and patterns."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from segeval_dist.blocks.block import Role
from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.errors import InputError
from segeval_dist.layers.folders import folder_with_more, is_glob, matching
from segeval_dist.layers.formats import format_by_name
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.patterns import SLOT
from segeval_dist.layers.stores import store_at
from segeval_dist.layers.stores.store import Store

GRADE_WORDS = "grade|confiden|certain|(^|[^a-z])sure"
_ROLE_WORDS = {
    Role.GRADES: GRADE_WORDS,
    Role.MODEL: "pred|model|candidate",
    Role.EXPERT: r"expert|label|mask|truth|annot|reference|benchmark|gold|(^|[^a-z])gt([^a-z]|$)",
    Role.SONAR: "sonar|backscatter|mosaic|image",
}
_DRAWN_ENDINGS = (".txt", ".json", ".zip")


@dataclass(frozen=True)
class Found:
    role: Role
    name: str
    path: str  # with `{image}` for a folder of files
    files: tuple[str, ...]
    skipped: tuple[str, ...] = ()  # maps in its folder that the pattern does not match
    has_given_role: bool = False
    folder_below: str | None = None  # that holds more maps like these


def find_layers(given: Sequence[tuple[Role | None, str]]) -> list[Found]:
    """A path without a role gets one from its name. If it is the only path, it is a folder of layers."""
    paths = [(role, path if "://" in path else os.path.abspath(path)) for role, path in given]  # noqa: PTH100
    stores = [(role, store_at(path, Places(Path()))) for role, path in paths]
    if len(stores) == 1 and stores[0][0] is None:
        stores = [(None, child) for child in _layers_in(stores[0][1])]
    found = [_describe(role, store) for role, store in stores]
    folders = [layer for layer in found if SLOT in layer.path]
    if len(folders) > 1 and not set.intersection(*(set(_stems(layer)) for layer in folders)):
        found = [_without_affixes(layer) if SLOT in layer.path else layer for layer in found]
    if len(given) == 1:
        found = _paired_by_name(found)
    names = Counter((layer.role, layer.name) for layer in found)
    return [
        replace(layer, name=f"{layer.name}-{at}") if names[layer.role, layer.name] > 1 else layer
        for at, layer in enumerate(found, 1)
    ]


def _paired_by_name(layers: list[Found]) -> list[Found]:
    """Patterns for a folder that holds the files of several images side by side, as `01_mask.tif` and `01_pred.tif`."""
    masks = [layer.path for layer in layers if layer.role is Role.EXPERT and layer.files == (layer.path,)]
    stems = [PurePosixPath(path).stem for path in masks]
    start, end = _affixes(stems) if len(stems) > 1 else ("", "")
    # Files such as `expert_1.tif` and `model_1.tif` are numbered people and models, not images.
    if not start + end or re.search("expert|annotator", (start + end).lower()):
        return layers
    images = sorted((stem[len(start) : len(stem) - len(end)] for stem in stems), key=len, reverse=True)
    # An image's name must stand as a whole word, so that L1 does not match in L10.
    any_image = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, images))})(?![^\W_])")
    by_pattern: dict[str, list[Found]] = defaultdict(list)
    for layer in layers:
        folder, _, name = layer.path.rpartition("/")
        by_pattern[f"{folder}/{any_image.sub(SLOT, name, count=1)}"].append(layer)
    if not any(len(group) > 1 and group[0].role is Role.MODEL for group in by_pattern.values()):
        return layers
    return [
        _as_pattern(pattern, group) if pattern != group[0].path else group[0] for pattern, group in by_pattern.items()
    ]


def _as_pattern(pattern: str, layers: list[Found]) -> Found:
    role = layers[0].role
    return Found(role, name_in_pattern(pattern) or role.value, pattern, tuple(layer.path for layer in layers))


def name_in_pattern(pattern: str) -> str:
    """What is left of a pattern's file name without the image, as "cnn" is of `{image}_cnn.tif`."""
    return PurePosixPath(pattern).stem.replace(SLOT, "").strip("_-. ")


def _is_layer(store: Store) -> bool:
    opener = Opener(Places(Path()))
    request = opener.request(store.root, LayerSpec())
    return request.found is not None or opener.format_of(request) is not None


def _files_in(store: Store) -> list[str]:
    return [name for name in store.children() if format_by_name(name)]


def _layers_in(store: Store) -> Iterator[Store]:
    files = _files_in(store)
    for name in store.children():
        if name in files or (name[0] != "." and _files_in(store.below(name))):
            yield store.below(name)


def _describe(role: Role | None, store: Store) -> Found:
    name, path = PurePosixPath(store.root).stem, store.root
    files: tuple[str, ...] = (path,)
    skipped: tuple[str, ...] = ()
    below = None
    if is_glob(store.root) and not _is_layer(store) and not store.children():
        name, files = PurePosixPath(store.root).parent.name, tuple(matching(store.root, Places(Path())))
    elif not _is_layer(store):
        inside = _files_in(store)
        if not inside and store.children():
            raise InputError(f"{store.root}: this folder holds no map in a format that segeval reads. Name a file.")
        if not inside:
            raise InputError(f"{store.root}: there is no such file, and no folder of maps. Check the path.")
        ending = Counter(PurePosixPath(file).suffix for file in inside).most_common(1)[0][0]
        name, path = PurePosixPath(store.root).name, f"{store.root}/{SLOT}{ending}"
        files = tuple(f"{store.root}/{file}" for file in inside if file.lower().endswith(ending.lower()))
        skipped = tuple(file for file in inside if not file.lower().endswith(ending.lower()))
        below = folder_with_more(store, store.children(), ending[1:])
    usual = format_by_name(PurePosixPath(files[0]).name)
    is_drawn = not usual.kind.has_pixels if usual else path.lower().endswith(_DRAWN_ENDINGS)
    likely = role_by_name(name) or (Role.EXPERT if is_drawn else Role.MODEL)
    return Found(role or likely, name, path, files, skipped, has_given_role=role is not None, folder_below=below)


def role_by_name(name: str) -> Role | None:
    return next((role for role, words in _ROLE_WORDS.items() if re.search(words, name.lower())), None)


def _stems(layer: Found) -> list[str]:
    return [PurePosixPath(file).stem for file in layer.files]


def _without_affixes(layer: Found) -> Found:
    """For folders whose files are named as in `mask_01.png` and `01_pred.png`."""
    start, end = _affixes(_stems(layer))
    return replace(layer, path=layer.path.replace(SLOT, f"{start}{SLOT}{end}"))


def _affixes(stems: list[str]) -> tuple[str, str]:
    """The whole words that all start with, and those that all end with."""
    start = re.match(r"(\D*[_\-. ])?", _shared_start(stems))
    end = re.match(r"(\D*[_\-. ])?", _shared_start([stem[::-1] for stem in stems]))
    assert start and end
    return start[0], end[0][::-1]


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    differences = (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1])
    return first[: next(differences, len(first))]
