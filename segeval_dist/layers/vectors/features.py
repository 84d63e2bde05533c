"""The content of a vector file, whatever its format."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import LayerSpec
from segeval_dist.campaign.fields import stored
from segeval_dist.errors import InputError, suggest
from segeval_dist.kernels.jit import Array
from segeval_dist.layers.legends import Meanings
from segeval_dist.values import Value, counts_text, folded, value_text


@dataclass(frozen=True, eq=False)
class Features:
    name: str
    crs: str | None
    is_points: bool
    # Points as x, y. Or the edges of valid polygons as x, y, x, y, with all outer rings turning the same way.
    coordinates: Array
    owners: Array  # the feature of each
    fields: Mapping[str, Sequence[Any]]
    numbers: Sequence[int]  # by which its owner finds a feature
    noun: str = "feature"
    repaired: int = 0

    def values(self, field: str | None) -> list[Value | None]:
        """A field's values, with None for an empty one."""
        column = self.fields[self.field_named(field)]
        # A GeoJSON property may be a list, which is no class but must reach the message that says so.
        column = [str(value) if isinstance(value, list | dict | np.ndarray) else value for value in column]
        known = {
            value: stored(value) for value in set(column) if value is not None and value == value and str(value).strip()
        }
        return [known.get(value) for value in column]

    def field_named(self, field: str | None) -> str:
        if field is None:
            candidates = [name for name in self.fields if name.lower() not in ("id", "fid", "objectid")]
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


def translate(features: Features, spec: LayerSpec, meanings: Meanings) -> tuple[Array, Array]:
    """Each feature's code, 0 where it has none, and the palette of those codes."""
    values = features.values(spec.field) if len(features.numbers) else []
    absent = {None, *map(folded, spec.nodata or ())}
    found = Counter({v: count for v, count in Counter(values).items() if v is not None and folded(v) not in absent})
    table, palette = _open_table(features, found) if meanings.codes is None else _table(features, found, meanings)
    if strays := [value for value in found if value not in table]:
        first = features.numbers[next(at for at, value in enumerate(values) if value in strays)]
        listed = counts_text({value_text(value): found[value] for value in strays})
        accents = "" if listed.isascii() else " If the accents look wrong, name the file's `encoding`, such as cp1252."
        raise InputError(
            f"{features.name}: the field '{features.field_named(spec.field)}' has values that are not in the legend, "
            f"first in {features.noun} {first}: {listed}. Give each a {meanings.subject} in the layer's `classes`, or "
            f"list it in `nodata` if it means none.{accents}"
        )
    return np.array([table.get(value, 0) for value in values], np.int32), palette


def _table(features: Features, found: Counter[Value], meanings: Meanings) -> tuple[dict[Value | None, int], Array]:
    codes = {folded(value): code or 0 for value, code in (meanings.codes or {}).items()}
    table: dict[Value | None, int] = {}
    for value in found:
        readings = {code for name, code in meanings.names.items() if folded(stored(name)) == folded(value)}
        readings |= {codes[folded(value)]} if folded(value) in codes else set()
        if len(readings) > 1:
            raise InputError(
                f"{features.name}: the value {value_text(value)} is the name or code of more than one "
                f"{meanings.subject}. Give the layer its own `classes`."
            )
        table |= dict.fromkeys([value] * len(readings), max(readings, default=0))
    return table, meanings.palette


def _open_table(features: Features, found: Counter[Value]) -> tuple[dict[Value | None, int], Array]:
    whole = sorted(value for value in found if isinstance(value, int) and abs(value) < 2**63)
    if len(whole) < len(found):
        raise InputError(
            f"{features.name}: its values are not all whole numbers: "
            f"{counts_text({value_text(value): count for value, count in found.items()})}. List the `classes` in a "
            "campaign file; `segeval init` drafts one."
        )
    return {value: code for code, value in enumerate(whole, 1)}, np.array([NONE, *whole])
