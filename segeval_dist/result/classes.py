"""The classes of a campaign that names none: the values found in the labelled pixels."""

from collections import defaultdict

import numpy as np

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign.rules import MAX_CLASSES
from segeval_dist.errors import InputError
from segeval_dist.measures import ImageTallies
from segeval_dist.measures.experts import Panel
from segeval_dist.measures.overlap import Overlap, too_many_classes
from segeval_dist.values import are_other_codes, value_text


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
