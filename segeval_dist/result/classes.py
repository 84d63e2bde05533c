"""The classes of a campaign that names none: the values found in the labelled pixels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import Campaign
from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.errors import InputError
from segeval_dist.measures import FAMILIES, ImageTallies
from segeval_dist.measures.experts import PANEL, Panel
from segeval_dist.measures.overlap import OVERLAP, Overlap, too_many_classes
from segeval_dist.values import are_other_codes, value_text


def settle_classes(
    campaign: Campaign, families: Sequence[str], tallies: ImageTallies, has_colours: bool, has_unsigned: bool
) -> tuple[dict[int, str], dict[str, str]]:
    """The classes, and under `measures: all` the families that must be left out for lack of them, with the reason."""
    if campaign.classes is not None:
        return dict(enumerate(campaign.classes.values())), {}
    try:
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


def _refuse_other_codes(
    source: str, model: str, predicted: set[int], expert: str, drawn: set[int], texts: dict[int, str]
) -> None:
    if not are_other_codes(predicted, drawn):
        return
    names = {value: f"class {number}" for number, value in enumerate(sorted(drawn), 1)}
    own, spare = sorted(predicted - drawn), sorted(drawn - predicted)
    guess = names | {value: names[other] for value, other in zip(own, spare, strict=False)}
    classes = ", ".join(f"{texts[value]}: {name}" for value, name in names.items())
    legend = ", ".join(f"{texts[value]}: {guess.get(value, 'null')}" for value in sorted(predicted))
    values, others = (", ".join(texts[value] for value in sorted(side)) for side in (predicted, drawn))
    raise InputError(
        f"{source}: the model '{model}' has the values {values} and the expert '{expert}' has {others}, so "
        "they seem to use different codes. Say which is which in a campaign file, such as:\n"
        f"  classes: {{{classes}}}\n"
        "and for the prediction:\n"
        f"  {model}: {{path: …, classes: {{{legend}}}}}"
    )
