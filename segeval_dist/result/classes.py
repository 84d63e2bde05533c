"""The classes of a campaign that names none: the values found in the labelled pixels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import Campaign
from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.errors import InputError
from segeval_dist.measures import FAMILIES, ImageTallies
from segeval_dist.measures.experts import PANEL, Panel
from segeval_dist.measures.overlap import DRAWN, OVERLAP, PREDICTED, Overlap, too_many_classes
from segeval_dist.values import are_other_codes, are_shifted, are_too_many, value_text


def settle_classes(
    campaign: Campaign,
    families: Sequence[str],
    tallies: ImageTallies,
    has_colours: bool,
    has_unsigned: bool,
    file_of: Callable[[LayerKey], str],
) -> tuple[dict[int, str], dict[str, str]]:
    """The classes, and under `measures: all` the families that must be left out for lack of them, with the reason."""
    if campaign.classes is not None:
        return dict(enumerate(campaign.classes.values())), {}
    try:
        _refuse_unlike_values(campaign.source, tallies, file_of)
        return classes_found(campaign.source, tallies, has_colours, has_unsigned), {}
    except InputError:
        by_class = [name for name in families if {OVERLAP, PANEL} & set(FAMILIES[name].talliers)]
        if set(by_class) & set(campaign.measures) or not campaign.rules.lenient:
            raise
        return {}, dict.fromkeys(by_class, "the values seem to be region ids; to match them, give `classes`")


def classes_found(source: str, tallies: ImageTallies, has_colours: bool, has_unsigned: bool) -> dict[int, str]:
    drawn: dict[str, set[int]] = defaultdict(set)
    predicted: dict[str, set[int]] = defaultdict(set)
    agreed: set[int] = set()
    for image_tallies in tallies.values():
        for key, tally in image_tallies.items():
            if isinstance(tally, Panel):
                if tally.overflowed:
                    raise too_many_classes("panel of experts")
                agreed.update(tally.votes)
            elif isinstance(tally, Overlap) and not key.beside:
                if tally.overflowed:
                    raise too_many_classes(f"model '{key.model}' or the expert '{key.expert}'")
                drawn[key.expert].update(np.unique(tally.keys[:, 0]).tolist())
                predicted[key.model].update(set(np.unique(tally.keys[:, 1]).tolist()) - {NONE})
    values = sorted(
        agreed.union(*drawn.values(), *predicted.values()), key=lambda value: value % 2**64 if has_unsigned else value
    )
    if len(values) > MAX_CLASSES:
        raise too_many_classes("campaign")
    texts = {value: value_text(value % 2**64 if has_unsigned else value, has_colours) for value in values}
    for model, model_values in predicted.items():
        for expert, expert_values in drawn.items():
            _refuse_other_codes(source, model, model_values, expert, expert_values, texts)
    return {value: text.strip("'") for value, text in texts.items()}


def _refuse_unlike_values(source: str, tallies: ImageTallies, file_of: Callable[[LayerKey], str]) -> None:
    """Refuse an image that is given as a map, and codes that are counted from another start."""
    pixels_by_pair: dict[tuple[str, str], Counter[tuple[int, int]]] = defaultdict(Counter)
    for image_tallies in tallies.values():
        for key, tally in image_tallies.items():
            if isinstance(tally, Overlap) and key.tallier == OVERLAP.id and not key.beside:
                values = map(tuple, tally.keys[:, [DRAWN, PREDICTED]].tolist())
                for both, count in zip(values, tally.counts[:, 0].tolist(), strict=True):
                    pixels_by_pair[key.model, key.expert][both] += count
    for (model, expert), pixels in pixels_by_pair.items():
        drawn, predicted = {value for value, _ in pixels}, {value for _, value in pixels} - {NONE}
        sides = {LayerKey(Role.MODEL, model): len(predicted), LayerKey(Role.EXPERT, expert): len(drawn)}
        (_, fewer), (layer, more) = sorted(sides.items(), key=lambda side: side[1])
        if fewer and are_too_many(more, fewer):
            raise InputError(
                f"{file_of(layer)}: it has {more:,} different values and the other side {fewer}, so it looks like a "
                "continuous image and not like a map of classes. Give backscatter as the image's `sonar`, and "
                "probabilities a `probability` or `scores: true`. If each value is a class, list them in `classes`."
            )
        if step := _shift(pixels, drawn, predicted):
            names = {value: f"class {value}" for value in sorted(drawn | {value - step for value in predicted})}
            raise InputError(
                f"{source}: the codes of the model '{model}' ({file_of(LayerKey(Role.MODEL, model))}) look shifted by "
                f"one against those of the expert '{expert}'. "
                + _legends_text(model, names, {value: names[value - step] for value in sorted(predicted)})
            )


def _shift(pixels: Counter[tuple[int, int]], drawn: set[int], predicted: set[int]) -> int:
    """What the model seems to add to the expert's codes: 1, −1 or 0.

    It must use a code beyond the expert's, and agree better once shifted. A model that is merely poor does not do both.
    """
    agreeing = Counter[int]()
    for (value, answer), count in pixels.items():
        if answer != NONE:
            agreeing[answer - value] += count
    for step, beyond in ((-1, min(drawn) - 1), (1, max(drawn) + 1)):
        is_plain = are_shifted(predicted, drawn) or 2 * agreeing[step] > agreeing.total()
        if len(drawn) > 1 and beyond in predicted and agreeing[step] > agreeing[0] and is_plain:
            return step
    return 0


def _legends_text(model: str, classes: Mapping[Any, str], legend: Mapping[Any, str]) -> str:
    classes_text, legend_text = (", ".join(f"{a}: {b}" for a, b in table.items()) for table in (classes, legend))
    return (
        "Say which is which in a campaign file, such as:\n"
        f"  classes: {{{classes_text}}}\n"
        "and for the prediction:\n"
        f"  {model}: {{path: …, classes: {{{legend_text}}}}}"
    )


def _refuse_other_codes(
    source: str, model: str, predicted: set[int], expert: str, drawn: set[int], texts: dict[int, str]
) -> None:
    if not are_other_codes(predicted, drawn):
        return
    names = {value: f"class {number}" for number, value in enumerate(sorted(drawn), 1)}
    own, spare = sorted(predicted - drawn), sorted(drawn - predicted)
    guess = names | {value: names[other] for value, other in zip(own, spare, strict=False)}
    classes = {texts[value]: name for value, name in names.items()}
    legend = {texts[value]: guess.get(value, "null") for value in sorted(predicted)}
    values, others = (", ".join(texts[value] for value in sorted(side)) for side in (predicted, drawn))
    raise InputError(
        f"{source}: the model '{model}' has the values {values} and the expert '{expert}' has {others}, so "
        f"they seem to use different codes. {_legends_text(model, classes, legend)}"
    )
