"""The classes of a campaign that names none: the values found in the labelled pixels."""

from collections import defaultdict
from collections.abc import Mapping

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign import Campaign
from segeval_dist.errors import InputError
from segeval_dist.measures import Tallies
from segeval_dist.measures.overlap import Overlap, refuse_too_many_classes


def classes_found(campaign: Campaign, tallies: Mapping[str, Tallies]) -> dict[int, str]:
    drawn: dict[str, set[int]] = defaultdict(set)
    predicted: dict[str, set[int]] = defaultdict(set)
    for image_tallies in tallies.values():
        for key, tally in image_tallies.items():
            if isinstance(tally, Overlap):
                drawn[key.expert].update(tally.cells[:, 0].tolist())
                predicted[key.model].update(set(tally.cells[:, 1].tolist()) - {NONE})
    values = sorted(set().union(*drawn.values(), *predicted.values()))
    refuse_too_many_classes("campaign", len(values))
    for model, model_values in predicted.items():
        for expert, expert_values in drawn.items():
            _refuse_other_codes(campaign, model, model_values, expert, expert_values)
    return {value: str(value) for value in values}


def _refuse_other_codes(campaign: Campaign, model: str, predicted: set[int], expert: str, drawn: set[int]) -> None:
    """0/255 against 0/1 is two ways to write the same classes far more often than it is a bad model."""
    if len(predicted & drawn) > 1 or predicted <= drawn or drawn <= predicted:
        return
    own, spare = sorted(predicted - drawn), sorted(drawn - predicted)
    guess = {value: value for value in predicted & drawn} | dict(zip(own, spare, strict=False))
    classes = ", ".join(f"{value}: class {value}" for value in sorted(drawn))
    legend = ", ".join(
        f"{value}: {f'class {guess[value]}' if value in guess else 'null'}" for value in sorted(predicted)
    )
    raise InputError(
        f"{campaign.source}: the model '{model}' has the values {sorted(predicted)} and the expert '{expert}' has "
        f"{sorted(drawn)}, so they seem to use different codes. Say which is which in a campaign file, such as:\n"
        f"  classes: {{{classes}}}\n"
        f"and for the prediction:\n"
        f"  {model}: {{path: …, classes: {{{legend}}}}}"
    )
