"""How a run's evidence differs from that of earlier runs, as the result lists it and in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from segeval_dist.values import Json, some

# An image may lose this share of its labels, or of those that a model classifies, as labels are corrected.
MOST_LOST = 0.05
MOST_SENTENCES = 10


class Kind(StrEnum):
    # Losses.
    IMAGE_FILES = "image_files"
    EXPERT_FILES = "expert_files"
    MODEL_FILES = "model_files"
    MODEL_CHUNKS = "model_chunks"
    SONAR_FILES = "sonar_files"
    GATED_MODEL = "gated_model"
    LABELS = "labels"
    CLASSIFIED = "classified"
    CLASSIFIED_SONAR = "classified_sonar"
    # Changes that are no loss.
    IMAGE_TAKEN_OUT = "image_taken_out"
    EXPERT_TAKEN_OUT = "expert_taken_out"
    MODEL_TAKEN_OUT = "model_taken_out"
    GROWN = "grown"
    RECHUNKED = "rechunked"


_SENTENCES = {
    Kind.IMAGE_FILES: "All files are gone for {images}.",
    Kind.EXPERT_FILES: "The files of the expert '{expert}' are gone for {images}.",
    Kind.MODEL_FILES: "The maps of the model '{model}' are gone for {images}.",
    Kind.MODEL_CHUNKS: "Chunks are gone from the maps of the model '{model}': {images}.",
    Kind.SONAR_FILES: "The sonar is gone for {images}.",
    Kind.GATED_MODEL: "The model '{model}' had a gate, and is no longer in the campaign.",
    Kind.LABELS: "The expert '{expert}' has lost labels: {images}.",
    Kind.CLASSIFIED: "The model '{model}' classifies fewer of the labels of '{expert}'. It has lost {images}.",
    Kind.CLASSIFIED_SONAR: "The model '{model}' classifies less of the sonar. It has lost {images}.",
    Kind.IMAGE_TAKEN_OUT: "Taken out of the campaign file since run {run}: {images}.",
    Kind.EXPERT_TAKEN_OUT: "Taken out of the campaign file since run {run}: the expert '{expert}', for {images}.",
    Kind.MODEL_TAKEN_OUT: "Taken out of the campaign file since run {run}: the model '{model}'.",
    Kind.GROWN: "Not compared with run {run} by `max_drop`, as there is now much more to score: {images}.",
    Kind.RECHUNKED: "The labels of '{expert}' are stored in other chunks than in run {run}, for {images}.",
}


class Difference(NamedTuple):
    kind: Kind
    image: str | None = None
    expert: str | None = None
    model: str | None = None
    share: float | None = None  # that was lost


def evidence_section(
    last_run: int | None, lost: Sequence[Difference], changed: Sequence[Difference], unreadable_runs: Sequence[int]
) -> Json:
    """`run.evidence` of the result. `last_run` is the latest baseline."""
    return {
        "last_baseline": last_run,
        "lost": [difference._asdict() | {"kind": difference.kind.value} for difference in lost],
        "changed": [difference._asdict() | {"kind": difference.kind.value} for difference in changed],
        "unreadable_runs": list(unreadable_runs),
    }


def losses_of(document: Json) -> list[Json]:
    return list(document["run"].get("evidence", {}).get("lost", ()))


def loss_sentences(document: Json) -> list[str]:
    if not (losses := losses_of(document)):
        return []
    return [
        "Evidence is lost: this run has less to go on than earlier ones had.",
        *_sentences(losses, None),
        "Restore the data, take what is gone out of the campaign file, or accept the loss with "
        "`segeval reset-baseline`. Until then, no run becomes a baseline.",
    ]


def change_sentences(document: Json) -> Iterator[str]:
    if (section := document["run"].get("evidence")) is None:
        return
    yield from _sentences(section["changed"], section["last_baseline"])
    if unreadable := section["unreadable_runs"]:
        yield f"The evidence of {runs_text(unreadable)} is not known in full, so a loss since then would not show."


def runs_text(runs: Sequence[int]) -> str:
    return f"run{'s' if len(runs) > 1 else ''} {some([str(run) for run in sorted(runs)])}"


def _sentences(differences: Sequence[Json], run: int | None) -> list[str]:
    """One for each kind of difference about an expert or a model, with its images. The largest losses come first."""
    groups: dict[tuple[str, str | None, str | None], list[str]] = defaultdict(list)
    for difference in sorted(differences, key=lambda difference: -(difference["share"] or 1)):
        image, share = difference["image"], difference["share"]
        groups[difference["kind"], difference["expert"], difference["model"]].append(
            f"{share_text(share)} in {image}" if share else image or ""
        )
    sentences = [
        _SENTENCES[Kind(kind)].format(expert=expert, model=model, images=some(images), run=run)
        for (kind, expert, model), images in groups.items()
    ]
    if len(sentences) > MOST_SENTENCES:
        return [*sentences[:MOST_SENTENCES], "`run.evidence` in the result lists the rest."]
    return sentences


def share_text(share: float) -> str:
    """Neither 0% nor 100% unless it is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
