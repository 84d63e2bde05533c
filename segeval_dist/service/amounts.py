"""Whether one image has lost evidence between two runs, or was incomplete in the earlier one."""

from segeval_dist.history.evidence import ImageEvidence, Labelling
from segeval_dist.result.evidence import MOST_LOST


def shortfall(amount: float | None, of: float | None) -> float:
    """The share by which one amount falls short of another. It is 0 if that is allowed, or if either is unknown."""
    if amount is None or not of:
        return 0.0
    # Rounded, so that exactly the allowed share is not taken for a little more.
    share = round(1 - amount / of, 12)
    return share if share > MOST_LOST else 0.0


def labels_shortfall(labels: Labelling, of: Labelling, fill: str | None) -> float:
    """The same for an expert's labels. Where the class `fill` stands for what is absent, their count would not do."""
    if fill is None:
        return shortfall(labels.labelled, of.labelled)
    unfilled, unfilled_in_full = labels.unfilled.get(fill), of.unfilled.get(fill)
    # The smaller its chunks are, the less of the same map is stored, so only like layouts compare by area.
    if unfilled == 0 or not labels.chunks or not of.chunks or labels.chunks.layout != of.chunks.layout:
        return shortfall(unfilled, unfilled_in_full)
    # Some writers store the chunks that hold only the fill value, and others leave them out.
    return 0.0 if labels.chunks.unfilled == of.chunks.unfilled else shortfall(labels.chunks.area, of.chunks.area)


def map_shortfall(image: ImageEvidence, of: ImageEvidence, model: str) -> float:
    """The same for the stored chunks of a model's map whose fill value is a class.

    A better model may well store fewer. So it counts only if the files that are there have not been written again.
    """
    chunks, all_chunks = image.maps.get(model), of.maps.get(model)
    if chunks is None or all_chunks is None or not chunks.is_part_of(all_chunks):
        return 0.0
    return shortfall(chunks.area, all_chunks.area)


def was_incomplete(
    then: ImageEvidence, now: ImageEvidence, labels_then: Labelling, expert: str, model: str | None
) -> bool:
    """Whether there was much less to score then, as when a line arrives half copied."""
    labels_now = now.experts[expert]
    if labels_shortfall(labels_then, labels_now, labels_now.fill):
        return True
    if shortfall(labels_then.labelled, labels_now.labelled):
        return True
    if model is None:
        return False
    classified_then, classified_now = labels_then.classified.get(model), labels_now.classified.get(model)
    return bool(shortfall(classified_then, classified_now) or map_shortfall(then, now, model))


def is_right_in_fewer(then: Labelling, now: Labelling, model: str, fills: set[str | None]) -> bool:
    """Whether a model is right in fewer pixels than it was, in all or by much in one class.

    Completing a line cannot cause that, except in the classes that filled its gaps.
    """
    if model not in then.right or model not in now.right:
        return False
    right_then, right_now = (
        {name: pixels for name, pixels in labels.right[model].items() if name not in fills} for labels in (then, now)
    )
    if any(shortfall(right_now.get(name, 0), pixels) for name, pixels in right_then.items()):
        return True
    return sum(right_now.values()) < sum(right_then.values())


def comparable_experts(then: ImageEvidence, now: ImageEvidence, model: str | None, is_latest: bool) -> dict[str, str]:
    """Those on whose labels a model's two scores can be compared: each one's name now, with its name then.

    An incomplete image is left out, unless the model has plainly got worse since the latest baseline. An older run that
    was incomplete is always left out, as a whole one has taken its place.
    """
    earlier, comparable = then.experts_as_in(now), {}
    for name_then, expert in then.names_in(now).items():
        if expert not in now.experts:
            continue
        is_comparable = not was_incomplete(then, now, earlier[expert], expert, model)
        if not is_comparable and is_latest and model is not None:
            fills = {now.experts[expert].fill, now.maps[model].fill if model in now.maps else None}
            is_comparable = is_right_in_fewer(earlier[expert], now.experts[expert], model, fills)
        if is_comparable:
            comparable[expert] = name_then
    return comparable
