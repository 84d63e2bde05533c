"""How the names that a raster gives to its values or its bands decide their classes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from segeval_dist.campaign import Campaign
from segeval_dist.errors import InputError
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.spelling import Spellings
from segeval_dist.values import Value, folded, some

# What classifiers put around a class's name to name its band, as in "prob_sand" or "P(sand)".
_SCORE_WORDS = r"(?:p|probs?|proba|probability|score|softmax|logit|class)"
_AROUND_BAND_NAME = re.compile(rf"^(?:{_SCORE_WORDS}[\W_]+(?:of\W)?)+|[\W_]+{_SCORE_WORDS}$|\)$", re.IGNORECASE)

# The same without a space, as in "sandProb", "probSand" or "class3".
_JOINED_TO_BAND_NAME = re.compile(r"(?<=[a-z])(?=Prob|Score|Logit)|(?:(?<=^[Pp]rob)|(?<=^[Cc]lass))(?=[A-Z0-9])")
# These say nothing of what a class is, so they contradict no campaign.
_NAMES_OF_THE_REST = ("background", "other", "others")

Codes = Mapping[Value, int | None]


class Namer:
    """Finds the code of a class from a name as a file writes it."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self._codes = codes
        self._spellings = Spellings((_spaced(name), code) for name, code in codes.items())

    @classmethod
    def of(cls, campaign: Campaign) -> Self:
        """For a campaign's classes, which are numbered from 1."""
        return cls({name: code for code, name in enumerate((campaign.classes or {}).values(), 1)})

    def code_of(self, name: str) -> int | None:
        found = self._spellings.meanings(_spaced(name))
        return next(iter(found)) if len(found) == 1 else None

    def code_of_band(self, name: str) -> int | None:
        return self.code_of(name) or self.code_of(bare_band_name(name))

    def resembling(self, name: str) -> set[int]:
        """The classes whose names hold this one or are held in it, as "sand" is in "Sandy seabed"."""
        text = str(folded(_spaced(name)))
        known = {str(folded(_spaced(other))): code for other, code in self._codes.items()}
        return {
            code for other, code in known.items() if min(len(text), len(other)) > 2 and (text in other or other in text)
        }


def bare_band_name(name: str) -> str:
    return _AROUND_BAND_NAME.sub("", _JOINED_TO_BAND_NAME.sub("_", name.strip()))


def band_codes(raster: Raster) -> list[int] | None:
    """The codes that the bands are named after, as in "class_3", if each has one of its own."""
    names = [bare_band_name(name) for name in raster.band_names]
    codes = [int(name) for name in names if re.fullmatch("-?[0-9]{1,18}", name)]
    return codes if codes and len(set(codes)) == len(names) else None


def codes_by_name(tables: Sequence[Mapping[Any, str]], codes: Codes, names: Mapping[str, int]) -> Codes:
    """The campaign's `codes`, as a file's own names correct them. A value that is left out is outside the legend.

    A name that matches no class leaves its value to the campaign's code, unless the file shows that code to be wrong.
    """
    if not tables or not names:
        return codes
    namer = Namer(names)

    def matches(table: Mapping[Value, str]) -> dict[Value, int | None]:
        return {value: code for value, name in table.items() if (code := namer.code_of(name))}

    table = max(tables, key=lambda table: len(matches(table)))
    matched = matches(table)
    if any(codes.get(value) != code for value, code in matched.items()):
        return {value: None for value, code in codes.items() if code is None} | matched
    trusted = dict(codes)
    for value, name in table.items():
        if value in matched or not codes.get(value):
            continue
        alike = namer.resembling(name)
        is_doubted = alike or (matched and folded(name) not in _NAMES_OF_THE_REST)
        if is_doubted and codes[value] not in alike:
            del trusted[value]
    return trusted


def has_a_band_for_each(raster: Raster, names: Mapping[str, int]) -> bool:
    """Whether the raster's bands are named after all the classes, which no picture's are."""
    codes = map(Namer(names).code_of_band, raster.band_names) if any(raster.band_names) else ()
    return bool(names) and set(codes) == set(names.values()) and not {"red", "green"} <= set(map(folded, names))


def codes_of_bands(raster: Raster, legend: Codes, names: Mapping[str, int]) -> Sequence[int | None]:
    """The class of each band of scores: by the names or codes that the bands are given, or in the legend's order."""
    namer, codes, numbers = Namer(names), list(legend.values()), band_codes(raster)
    matched = [namer.code_of_band(name) for name in raster.band_names]
    if matched and all(matched) and len(set(matched)) == len(matched):
        return matched
    if numbers and set(numbers) == set(legend):
        return [legend[number] for number in numbers]
    # Other numbers can only count the bands.
    is_in_order = not numbers or numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    guesses = [
        {code} if code else namer.resembling(name) for name, code in zip(raster.band_names, matched, strict=True)
    ]
    if is_in_order and all(not guess or code in guess for guess, code in zip(guesses, codes, strict=False)):
        return codes
    raise InputError(
        f"{raster.name}: its bands are named {some([repr(name) for name in raster.band_names])}, which are not all "
        f"classes, nor in their order ({some(list(names))}). Give the layer its own `classes`, with an entry for each "
        "band in turn."
    )


def _spaced(name: str) -> str:
    """CF allows no space in a name, so it writes an underscore."""
    return name.replace("_", " ")
