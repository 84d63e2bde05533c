"""From the tallies that 0.2.0 packed, by the names of its classes' fields, to version 1 of their plain forms.

It uses none of the product's classes, so that it stays right however they change.
"""

import json
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import msgpack
import numpy as np

Json = dict[str, Any]

_NO_CLASS = -(2**63)
_CELL_BITS = 8
_BUILT_IN: dict[str, Callable[..., Any]] = {
    "array": lambda kind, shape, content: np.frombuffer(content, kind).reshape(shape),
    "tuple": lambda *items: items,
    "set": lambda *items: items,
    "counter": dict,
    "fraction": Fraction,
    "integer": int,
}


def _unpack(content: bytes) -> Any:
    """An instance of a class comes back as a dictionary of its fields."""

    def rebuild(items: list[Any]) -> Any:
        if not items or not isinstance(items[0], msgpack.ExtType):
            return items
        tag = items[0].data.decode()
        return _BUILT_IN[tag](*items[1:]) if tag in _BUILT_IN else items[1]

    return msgpack.unpackb(content, list_hook=rebuild, strict_map_key=False, unicode_errors="surrogateescape")


def _overlap(tally: Json) -> Json:
    drawn, predicted, grade = tally["keys"][:, :3].T.tolist()
    pixels, mixed = tally["counts"].T.tolist()
    return {
        "expert_class": drawn,
        "model_class": [None if value == _NO_CLASS else value for value in predicted],
        "grade": grade,
        "pixels": pixels,
        "pixels_in_mixed_tiles": mixed,
    }


def _boundary(tally: Json) -> Json:
    false, false_for_peak, _, *found = tally["sums"].tolist()
    return {
        "labelled_pixels": tally["labelled"],
        "expert_boundary_by_grade": tally["drawn"][1:].tolist(),
        "model_boundary": tally["predicted"],
        "found_by_grade": found,
        "false": false,
        "false_for_peak": false_for_peak,
        "peak_found": tally["best"],
        "peak_false": tally["worst"],
    }


def _distances(tally: Json) -> Json:
    keys, pixels = np.hstack([np.empty((2, 0), np.int64), *tally["found"]])
    return {"squared_distance": (keys >> _CELL_BITS).tolist(), "pixels": pixels.tolist()}


def _scores(tally: Json) -> Json:
    return {"pixels": tally["labelled"], "scores": tally["scores"]}


def _probabilities(tally: Json) -> Json:
    return {
        "pixels_without_value": tally["missing"].tolist(),
        "pixels_by_level": tally["levels"].tolist(),
        "lowest": tally["low"],
        "highest": tally["high"],
        "exact_sums": [str(total) for total in tally["sums"]],
    }


def _panel(tally: Json) -> Json:
    return {
        "pairs": [{"a": a, "b": b, "overlap": _overlap(table)} for (a, b), table in sorted(tally["pairs"].items())],
        "disagreements_by_voters": [[voters, count] for voters, count in sorted(tally["clashes"].items()) if count],
        "votes_by_class": [[value, count] for value, count in sorted(tally["votes"].items()) if count],
        "conflicts": [
            {"expert": expert or None, "conflict": float(total), "tiles": float(tiles)}
            for expert, (total, tiles) in sorted(tally["conflicts"].items())
        ],
    }


# By a tallier's name in 0.2.0: its id, and what makes its plain form.
_TALLIERS: dict[str, tuple[str, Callable[[Json], Json]]] = {
    "overlap": ("overlap", _overlap),
    "boundary": ("boundary", _boundary),
    "distances from the model": ("distance-from-model", _distances),
    "distances from the expert": ("distance-from-expert", _distances),
    "partition": ("partition", _scores),
    "probabilities": ("probabilities", _probabilities),
    "homogeneity": ("homogeneity", _scores),
    "panel": ("panel", _panel),
}


class RunConverter:
    def __init__(self, read: Callable[[str], bytes], keep: Callable[[Json], str]) -> None:
        """`read` gives a document by its digest, and `keep` stores one and gives its digest."""
        self._read, self._keep = read, keep
        # Most of a campaign's tallies, and many whole runs, are the same from night to night.
        self.convert, self._tallies = cache(self._convert), cache(self._convert_tallies)

    def _convert(self, sums_digest: str, settings_digest: str, inputs_digest: str) -> tuple[str, str]:
        """The digests of a run's new record of tallies, and of its evidence."""
        sums, campaign = _unpack(self._read(sums_digest)), json.loads(self._read(settings_digest))
        images = _images(campaign, json.loads(self._read(inputs_digest)))
        digests: Json = {}
        for model, by_tallier in sums["by_model"].items():
            for name, by_image in by_tallier.items():
                for image, old_digest in by_image.items():
                    digest, counts = self._tallies(name, old_digest)
                    digests.setdefault(model, {}).setdefault(_TALLIERS[name][0], {})[image] = digest
                    _add_amounts(images[image]["experts"], model, name, counts, sums)
        record = {
            "format": 1,
            "settings": _settings(sums),
            "pixel_metres": sums["metres"],
            "versions": {tallier: 1 for by_tallier in digests.values() for tallier in by_tallier},
            "digests": digests,
        }
        models = [model for model in sums["by_model"] if model]
        evidence = {"images": images, "models": models, "gated_models": _gated_models(campaign, models)}
        return self._keep(record), self._keep({"format": 1, "had": evidence})

    def _convert_tallies(self, name: str, digest: str) -> tuple[str, Json]:
        """The new document's digest, and by expert the counts of pixels that its tallies imply."""
        tallier, plain = _TALLIERS[name]
        tallies = _unpack(self._read(digest))
        by_expert = {expert: plain(tally) for expert, tally in tallies.items()}
        counts = {expert: _counts(tally) for expert, tally in tallies.items()}
        return self._keep({"tallier": tallier, "version": 1, "by_expert": by_expert}), counts


def _settings(sums: Json) -> Json:
    rules = sums["rules"]
    return {
        "classes": list(sums["classes"].items()),
        "grade_weights": [str(weight) for weight in rules["weights"]],
        "tile": rules["tile"],
        "unclassified": "ignore" if rules["ignore_unclassified"] else "error",
        "image_weights": "equal" if rules["equal_images"] else "labelled",
        "tolerance": rules["tolerance"],
    }


def _images(campaign: Json, inputs: Json) -> Json:
    """Each image's evidence, as yet without amounts."""
    images: Json = {}
    for name, image in campaign["images"].items():
        maps, experts = ({k: v for k, v in image.get(key, {}).items() if v} for key in ("predictions", "experts"))
        layers = [*maps.values(), *experts.values(), *filter(None, [image.get("sonar")])]
        images[name] = {"paths": sorted({layer["path"] for layer in layers}), "models": list(maps), "experts": {}}
    for name, facts in inputs.items():
        for layer in facts["layers"]:
            if layer["role"] == "expert":
                spec = campaign["images"][name]["experts"][layer["name"]]
                source = "\n".join(spec[key] for key in ("path", "layer", "field") if spec.get(key))
                images[name]["experts"][layer["name"]] = {"source": source, "is_points": layer["placement"] == "points"}
            elif layer["role"] == "sonar":
                images[name]["experts"][""] = {}
        if "transform" in facts:
            a, b, _, d, e, _ = facts["transform"]
            images[name] |= {"crs": facts["crs"], "pixel_area": abs(a * e - b * d)}
    return images


def _counts(tally: Json) -> Json:
    if "labelled" in tally:
        return {"scored": tally["labelled"]}
    if "keys" not in tally or tally["overflowed"]:
        return {}
    drawn, predicted, pixels = tally["keys"][:, 0], tally["keys"][:, 1], tally["counts"][:, 0]
    by_class, right = Counter[int](), Counter[int]()
    for value, answer, count in zip(drawn.tolist(), predicted.tolist(), pixels.tolist(), strict=True):
        by_class[value] += count
        if answer == value:
            right[value] += count
    return {"by_class": by_class, "classified": int(pixels[predicted != _NO_CLASS].sum()), "right": right}


def _add_amounts(experts: Json, model: str, tallier: str, counts_by_expert: Json, sums: Json) -> None:
    for expert, counts in counts_by_expert.items():
        if not counts:
            continue
        amounts = experts[expert]
        if tallier == "overlap":
            names = sums["classes"] if sums["rules"]["classes"] else {value: str(value) for value in counts["by_class"]}
            amounts["labelled"] = labelled = counts["by_class"].total()
            amounts["unfilled"] = {names[value]: labelled - pixels for value, pixels in counts["by_class"].items()}
            amounts.setdefault("classified", {})[model] = counts["classified"]
            amounts.setdefault("right", {})[model] = {names[value]: pixels for value, pixels in counts["right"].items()}
        elif sums["rules"]["ignore_unclassified"]:
            amounts.setdefault("classified", {})[model] = counts["scored"]
        else:
            amounts["labelled"] = counts["scored"]


def _gated_models(campaign: Json, models: list[str]) -> list[str]:
    of_experts = ("conflict", "auto_conflict", "alpha", "expert_agreement", "expert_kappa")
    gates = (gate for key, gates in campaign.get("gates", {}).items() if key not in of_experts for gate in gates)
    return sorted({model for gate in gates for model in gate.get("models") or models})
