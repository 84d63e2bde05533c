"""The content of a vector file, whatever its format."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import LayerSpec
from segeval_dist.campaign.fields import stored
from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.declared_names import codes_by_name
from segeval_dist.layers.geo import same_crs
from segeval_dist.layers.legends import Meanings
from segeval_dist.layers.spelling import Spellings, are_different_codes, by_folded
from segeval_dist.values import Value, counts_text, folded, value_text

_FORMATS_OWN_FIELDS = {
    *("id", "fid", "objectid", "gml_id", "shape_length", "shape_leng", "shape_area", "__index_level_0__"),
    *("tessellate", "extrude", "visibility", "draworder", "altitudemode"),
}


@dataclass(frozen=True, eq=False)
class Features:
    name: str
    crs: str | None
    is_points: bool
    # Points as x, y. Or the edges of valid polygons as x, y, x, y, with all outer rings turning the same way.
    coordinates: Array
    owners: Array  # the feature of each
    fields: Mapping[str, Sequence[Any]]
    numbers: Sequence[int | str]  # by which its owner finds a feature
    noun: str = "feature"
    repaired: int = 0
    axes: tuple[str, str] | None = None  # the columns of a table that hold x and y
    spare_field: str | None = None  # that holds the class only if no other could
    domains: Mapping[str, Mapping[Value, str]] = frozendict()  # the names that the file gives to its fields' codes

    def values(self, field: str | None) -> list[Value | None]:
        """A field's values, with None for an empty one."""
        column = self.fields[self.field_named(field)]
        # A GeoJSON property may be a list, which is no class but must reach the message that says so.
        column = [str(value) if isinstance(value, list | dict | np.ndarray) else value for value in column]
        known = {
            value: stored(value) for value in set(column) if value is not None and value == value and str(value).strip()
        }
        return [known.get(value) for value in column]

    def names_of_codes(self, field: str | None) -> Mapping[Value, str]:
        return self.domains.get(self.field_named(field), {}) if self.domains else {}

    @property
    def telling_fields(self) -> list[str]:
        """Those that could hold a class: neither what a format adds by itself, nor empty beside one that is not."""
        names = [name for name in self.fields if name.lower() not in _FORMATS_OWN_FIELDS]
        filled = [name for name in names if any(value not in (None, "") for value in self.fields[name])]
        return [name for name in filled if name != self.spare_field] or filled or names

    def field_named(self, field: str | None) -> str:
        if field is None:
            candidates = self.telling_fields
            if len(candidates) == 1:
                return candidates[0]
            fields = ", ".join(self.fields) or "none; add one"
            raise InputError(f"{self.name}: say which field holds the class with `field`. Its fields are: {fields}.")
        # A shapefile keeps ten characters of a name, and numbers those that then clash.
        clashes = any(re.fullmatch(re.escape(field[:8]) + r"[_\d]\d", name, re.IGNORECASE) for name in self.fields)
        for wanted in (field, field[:10]) if self.name.lower().endswith(".shp") and not clashes else (field,):
            for name in self.fields:
                if folded(name) == folded(wanted):
                    return field if field in self.fields else name
        raise InputError(f"{self.name}: there is no field '{field}'. {suggest(field, self.fields)}")


def join_features(name: str, parts: Sequence[Features], classes: Sequence[str] | None) -> Features:
    """Several files as one. With `classes`, each file is all of one class."""
    filled = [part for part in parts if len(part.owners)] or parts[:1]
    for part in filled:
        if difference := _difference(part, filled[0], compares_codes=classes is None):
            raise InputError(
                f"{name}: {part.name} cannot be joined to {filled[0].name}, as {difference}. Export them alike."
            )
    counts = [len(part.numbers) for part in parts]
    if classes is None:
        shared = [field for field in filled[0].fields if all(field in part.fields for part in filled)]
        columns = {field: [part.fields.get(field, [None] * len(part.numbers)) for part in parts] for field in shared}
    else:
        columns = {"class": [[name] * count for name, count in zip(classes, counts, strict=True)]}
    firsts = np.cumsum([0, *counts])
    return replace(
        filled[0],
        name=name,
        coordinates=np.concatenate([part.coordinates for part in filled]),
        owners=np.concatenate([part.owners + first for part, first in zip(parts, firsts, strict=False)]),
        fields={field: list(chain.from_iterable(column)) for field, column in columns.items()},
        numbers=[f"{number} of {part.name.rpartition('/')[2]}" for part in parts for number in part.numbers],
        domains=filled[0].domains if classes is None else {},
        repaired=sum(part.repaired for part in parts),
    )


def _difference(first: Features, second: Features, compares_codes: bool) -> str | None:
    """Why two files cannot be one layer, if they cannot."""
    if first.is_points != second.is_points:
        return "one holds points and the other polygons"
    if not same_crs(first.crs, second.crs) or bool(first.crs) != bool(second.crs):
        return "they differ in their CRS"
    if compares_codes and first.domains != second.domains:
        return "they name their codes differently"
    return None


def translate(features: Features, spec: LayerSpec, meanings: Meanings) -> tuple[Array, Array]:
    """Each feature's code, 0 where it has none, and the palette of those codes."""
    values = features.values(spec.field) if len(features.numbers) else []
    found = Counter(value for value in values if value is not None)
    if meanings.codes is None:
        absent = set(map(folded, spec.nodata or ()))
        found = Counter({value: count for value, count in found.items() if folded(value) not in absent})
        table, palette = _open_table(features, found)
    else:
        if spec.classes is None and found and (names := features.names_of_codes(spec.field)):
            meanings = replace(meanings, codes=codes_by_name([names], meanings.codes, meanings.names))
        table, palette = _table(features, found, meanings, spec.nodata or ()), meanings.palette
    if strays := [value for value in found if value not in table]:
        first = features.numbers[next(at for at, value in enumerate(values) if value in strays)]
        names = features.names_of_codes(spec.field)
        texts = {value: value_text(value) + (f" = {names[value]}" if value in names else "") for value in strays}
        listed = counts_text({text: found[value] for value, text in texts.items()})
        accents = "" if listed.isascii() else " If the accents look wrong, name the file's `encoding`, such as cp1252."
        twins = [(value, other) for value in strays[:100] for other in found if are_different_codes(value, other)]
        case = " '{}' and '{}' differ only by case, as two sediment codes may.".format(*twins[0]) if twins else ""
        raise InputError(
            f"{features.name}: the field '{features.field_named(spec.field)}' has values that are not in the legend, "
            f"first in {features.noun} {first}: {listed}. Give each a {meanings.subject} in the layer's `classes`, or "
            f"list it in `nodata` if it means none.{case}{accents}"
        )
    return np.array([table.get(value, 0) for value in values], np.int32), palette


def _table(
    features: Features, found: Counter[Value], meanings: Meanings, nodata: Sequence[Value]
) -> dict[Value | None, int]:
    """The code of each value that the legend allows."""
    entries = [(value, code or 0) for value, code in (meanings.codes or {}).items()]
    legend = Spellings([*entries, *((stored(name), code) for name, code in meanings.names.items())])
    absent, spellings = Spellings((value, 0) for value in nodata), by_folded(found)
    table: dict[Value | None, int] = {}
    for value in found:
        exactly = next((known for known in (absent, legend) if known.has_exactly(value)), None)
        if exactly is None and any(are_different_codes(value, other) for other in spellings[folded(value)]):
            continue
        readings = exactly.meanings(value) if exactly else absent.meanings(value) or legend.meanings(value)
        if len(readings) > 1:
            raise InputError(
                f"{features.name}: the value {value_text(value)} is the name or code of more than one "
                f"{meanings.subject}. Give the layer its own `classes`."
            )
        if readings:
            table[value] = min(readings)
    return table


def _open_table(features: Features, found: Counter[Value]) -> tuple[dict[Value | None, int], Array]:
    whole = sorted(value for value in found if isinstance(value, int) and abs(value) < 2**63)
    if len(whole) < len(found):
        raise InputError(
            f"{features.name}: its values are not all whole numbers: "
            f"{counts_text({value_text(value): count for value, count in found.items()})}. List the `classes` in a "
            "campaign file; `segeval init` drafts one."
        )
    return {value: code for code, value in enumerate(whole, 1)}, np.array([NONE, *whole])
