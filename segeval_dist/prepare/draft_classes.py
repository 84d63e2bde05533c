"""The classes of a drafted campaign, and a legend to fill in for each layer that has other codes."""

from itertools import count

from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.layers.spelling import Spellings, by_folded, distinct_names
from segeval_dist.prepare.contents import in_order
from segeval_dist.prepare.entries import UNKNOWN, Entry, as_probability
from segeval_dist.values import Value, are_other_codes, are_shifted, are_too_many, some

Classes = dict[Value, str]


def draft_classes(experts: list[Entry], models: list[Entry], comments: list[str]) -> Classes | None:
    """None if the layers seem to hold the ids of regions."""
    drawn = {value for expert in experts for value in expert.values}
    for model in models:
        is_of_bytes = all(isinstance(value, int) and 0 <= value <= 255 for value in model.values)
        if (
            is_of_bytes
            and not model.names
            and "scores" not in model.keys
            and are_too_many(len(model.values), len(drawn))
        ):
            as_probability(model, comments)
    entries = [*experts, *models]
    if any(len(entry.values) > MAX_CLASSES for entry in entries):
        comments.append("The layers hold so many values that they are taken to be region ids.")
        return None
    classes = _by_name(entries, comments) if any(entry.names for entry in entries) else _by_code(entries, comments)
    if len({expert.names.get(value, value) for expert in experts for value in expert.values}) == 1:
        _ask_for_background(experts, comments)
    return classes


def _by_name(entries: list[Entry], comments: list[str]) -> Classes:
    spellings = [name for entry in entries for name in entry.names.values()]
    names = [str(name) for name in in_order(distinct_names(spellings))]
    merged = [group for group in by_folded(spellings).values() if any(name not in names for name in group)]
    if merged:
        comments.append(f"Taken to be one class: {some([' and '.join(map(repr, group)) for group in merged])}.")
    lookup = Spellings((name, name) for name in names)

    def class_named(name: str | None) -> str:
        return UNKNOWN if name is None else min(lookup.meanings(name))

    # A raster that names its values keeps its codes, which a raster without names may well share.
    coded = next(
        (entry for entry in entries if entry.names and not entry.is_vector and "scores" not in entry.keys), None
    )
    code_of = {class_named(name): value for value, name in reversed(coded.names.items())} if coded else {}
    free = (code for code in count(1) if code not in (coded.values if coded else ()))
    code_of |= {name: next(free) for name in names if name not in code_of}
    for entry in entries:
        shares_codes = coded is not None and not entry.names and "scores" not in entry.keys
        if coded and shares_codes and set(entry.values) <= set(coded.names) & set(code_of.values()):
            continue
        if any(value not in entry.names for value in entry.values):
            entry.keys["classes"] = {value: class_named(entry.names.get(value)) for value in entry.values}
    return {code: name for name, code in sorted(code_of.items(), key=lambda item: item[1])}


def _by_code(entries: list[Entry], comments: list[str]) -> Classes:
    plain = [entry for entry in entries if "scores" not in entry.keys] or entries
    first = set(plain[0].values)
    fitting = [
        entry
        for entry in plain
        if not are_other_codes(set(entry.values), first) and not are_shifted(set(entry.values), first)
    ]
    values = in_order(list({value for entry in fitting for value in entry.values}))
    if {0, 255} & set(values):
        comments.append("If 0 or 255 means no class, take it out of `classes` and give the layers a `nodata`.")
    for entry in entries:
        has_a_band_each = "scores" in entry.keys and len(entry.values) == len(values)
        if entry not in fitting and not has_a_band_each:
            entry.keys["classes"] = dict.fromkeys(entry.values, UNKNOWN)
        if entry in plain and are_shifted(set(entry.values), first):
            comments.append(f"The codes of '{entry.name}' look shifted by one against those of '{plain[0].name}'.")
    return {value: f"class {value}" for value in values}


def _ask_for_background(experts: list[Entry], comments: list[str]) -> None:
    for expert in experts:
        if not expert.is_points:
            expert.keys["background"] = UNKNOWN
            comments.append(
                "The experts drew only one class. As `background`, name the class of what they left blank, and add it "
                "to `classes`; or write null if it is unknown."
            )
