"""Which of the families that a campaign asks for its inputs allow."""

from collections.abc import Iterable
from typing import NamedTuple

from segeval_dist.campaign import Campaign
from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.image import Image
from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Needs
from segeval_dist.result.gates import check_gates


class Support(NamedTuple):
    families: tuple[str, ...]
    left_out: dict[str, str]  # under `measures: all`, with the reason


def asked_families(campaign: Campaign) -> tuple[str, ...]:
    for name in campaign.measures:
        if name not in (*FAMILIES, "all"):
            mend = suggest(name, [*FAMILIES, "all"])
            raise InputError(f"{campaign.source}: measures: '{name}' is not a family of measures. {mend}")
    return tuple(name for name in FAMILIES if name in campaign.measures or "all" in campaign.measures)


def check_request(campaign: Campaign) -> None:
    """What can be told from the campaign alone."""
    check_gates(campaign, asked_families(campaign))


def reads_sonar(campaign: Campaign) -> bool:
    return any(FAMILIES[name].needs is Needs.SONAR for name in asked_families(campaign))


def images_to_score(campaign: Campaign) -> list[str]:
    """An image that nobody has labelled counts only for the scores that need no expert."""
    with_sonar = reads_sonar(campaign)
    names = []
    for name, image in campaign.images.items():
        has_map = any(image.predictions.values())
        if with_sonar and has_map and not image.sonar and "all" not in campaign.measures:
            raise InputError(
                f"{campaign.source}: `homogeneity` needs {Needs.SONAR.value}, and '{name}' has none. Add it, or write "
                "`measures: all` to score the images that have one."
            )
        if image.present_experts or (with_sonar and has_map and image.sonar):
            names.append(name)
    if not names:
        raise InputError(
            f"{campaign.source}: there is nothing to score, as no image has an expert. Add `experts`, or a `sonar` and "
            "`measures: homogeneity`."
        )
    return names


def check_support(campaign: Campaign, images: Iterable[Image]) -> Support:
    available = {needs for image in images for needs in _offers(image)}
    families, left_out = [], {}
    for name in asked_families(campaign):
        needs = FAMILIES[name].needs
        if FAMILIES[name].of_models and not campaign.models:
            if name in campaign.measures:
                raise InputError(
                    f"{campaign.source}: there is nothing to score with `{name}`. Give an image `predictions`, or "
                    "write `measures: experts` to compare only the experts."
                )
            left_out[name] = "it needs a model"
            continue
        # With the default measures, points alone give null boundary scores: the user asked for nothing wrong.
        if needs in available or "measures" not in campaign.model_fields_set:
            families.append(name)
        elif name in campaign.measures:
            raise InputError(
                f"{campaign.source}: `{name}` needs {needs.value}. Add that, or take it out of `measures`."
            )
        else:
            left_out[name] = f"it needs {needs.value}"
    return Support(tuple(families), left_out)


def _offers(image: Image) -> set[Needs]:
    offers = {Needs.SONAR} if image.has_sonar else set()
    for expert in image.experts:
        offers |= {Needs.LABELS} if image.gives_points(expert) else {Needs.LABELS, Needs.AREAS}
    return offers
