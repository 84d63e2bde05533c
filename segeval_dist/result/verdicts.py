"""What a result shows, in words."""

from collections.abc import Iterator

from segeval_dist.measures import SCORES
from segeval_dist.result.evidence import change_sentences, loss_sentences
from segeval_dist.result.gate_words import gate_verdict
from segeval_dist.values import Json

SIGNIFICANT = 0.05
MOST_PAIRS = 10


def headline(models: Json) -> str | None:
    """One score is named in advance, as the best of many would look significant by chance."""
    shown = (key for key, score in SCORES.items() if score.in_summary and not score.per_class)
    return next((key for key in shown if any(model["scores"].get(key) is not None for model in models.values())), None)


def verdicts(document: Json) -> Iterator[str]:
    yield from loss_sentences(document)
    yield from gate_verdict(document.get("gates", ()))
    yield from findings(document)


def findings(document: Json) -> Iterator[str]:
    """All but what was lost and how the gates went."""
    yield from change_sentences(document)
    models = document["models"]
    if (key := headline(models)) is not None:
        yield from [_comparison(entry) for entry in document.get("comparisons", ()) if entry["score"] == key][
            :MOST_PAIRS
        ]
        if reasons := {model.get("interval_notes", {}).get(key) for model in models.values()} - {None}:
            yield f"There is no interval for {key}: {min(reasons)}."
        if "sensitivity" in document and key in document["sensitivity"]["grades"]["equal"]["ranking"]:
            yield from _sensitivity(document["sensitivity"]["grades"], key)
    if "experts" in document:
        yield _experts(document["experts"])


def _comparison(entry: Json) -> str:
    a, b, key, difference, p = (entry[name] for name in ("a", "b", "score", "difference", "p"))
    if p is None:
        return f"There is too little data to tell {a} from {b} on {key}."
    chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    if p >= SIGNIFICANT:
        return f"The data cannot tell {a} from {b} on {key} ({chance})."
    better, worse = (a, b) if (difference > 0) != SCORES[key].lower_is_better else (b, a)
    low, high = sorted(end if difference > 0 else -end for end in entry["interval"])
    return f"{better} is better than {worse} on {key}, by {abs(difference):.3f} ({low:.3f} to {high:.3f}; {chance})."


def _sensitivity(schemes: Json, key: str) -> Iterator[str]:
    given = schemes["as given"]
    moves = [
        abs(scores[key] - given["scores"][model][key])
        for scheme in schemes.values()
        for model, scores in scheme["scores"].items()
        if scores[key] is not None
    ]
    changed = [name for name, scheme in schemes.items() if scheme["ranking"][key] not in ([], given["ranking"][key])]
    if changed:
        yield f"The ranking on {key} changes with the grades' weights: {', '.join(changed)}."
    elif max(moves, default=0) >= 0.0005:
        kept = ", and keep the ranking" if len(given["scores"]) > 1 else ""
        yield f"Other grade weights move {key} by up to {max(moves):.3f}{kept}."


def _experts(experts: Json) -> str:
    if experts["alpha"] is None:
        return "No pixel has two experts' labels, so their agreement is unknown."
    conflict = "" if experts["conflict"] is None else f" and a conflict of {experts['conflict']:.3f}"
    text = f"The experts agree with an alpha of {experts['alpha']:.3f}{conflict}."
    for classes, place in zip(experts["disputed_classes"][:1], experts["disputed_places"], strict=False):
        text += (
            f" They differ most between {' and '.join(classes['classes'])}, and most of all in {place['image']} at row "
            f"{place['row']}, column {place['column']}."
        )
    return text
