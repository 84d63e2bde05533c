"""Any score of two arrays in one call, with no campaign and no cluster, through the same kernels."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from segeval_dist.blocks.block import SONAR, LayerKey, Role
from segeval_dist.blocks.findings import MOST_PERCENT
from segeval_dist.blocks.labels import numbered
from segeval_dist.campaign import Rules
from segeval_dist.campaign.settings import DEFAULT_GRADES, Settings
from segeval_dist.engine.local import Inline, threads_runner
from segeval_dist.engine.plan import make_job
from segeval_dist.engine.reduction import tally_image
from segeval_dist.errors import InputError, shape_text, suggest
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legend import FixedLegend, Legend, OpenLegend
from segeval_dist.layers.raster_layer import RasterLayer
from segeval_dist.layers.rasters.arrays import in_memory
from segeval_dist.measures import FAMILIES, FAMILY_OF, SCORES
from segeval_dist.measures.emeasure import MAP_KEYS
from segeval_dist.measures.family import Family, Needs
from segeval_dist.result.classes import classes_found
from segeval_dist.result.scoring import Scorer, Tallied

_DEFAULT_RULES = Rules(None, tuple(DEFAULT_GRADES.values()))
_FAMILY_OF = FAMILY_OF | FAMILIES
_MODEL, _EXPERT = LayerKey(Role.MODEL, "prediction"), LayerKey(Role.EXPERT, "reference")
_OTHER = LayerKey(Role.EXPERT, "prediction")
_NO_NODATA = OpenLegend(0, (), None)
_SETTINGS = ("tile", "unclassified", "regions", "tolerance", "dist", "value_range")


def score(
    key: str,
    prediction: Any,
    reference: Any,
    *,
    nodata: float | Sequence[float] = (),
    grades: Any = None,
    weights: Sequence[float | Fraction] | None = None,
    boundary_grades: Any = None,
    must_link: Any = None,
    cannot_link: Any = None,
    probability: bool | None = None,
    scale: float | None = None,
    **settings: Any,
) -> Any:
    """One score of a prediction, or a dict of them all if `key` names a family. A score per class is a dict by value.

    `reference` is the expert's labels; for `homogeneity`, the image; and for a probability map, a mask that is 0 for
    the background. `nodata` applies to the labels of both. `weights` are those of grades 1, 2, and so on. In the layers
    of grades and links, 0 is blank. `scale` multiplies a probability map's whole numbers. `settings` are
    those of a campaign, such as `regions` and `tolerance`.
    """
    if key not in _FAMILY_OF:
        raise InputError(f"'{key}' is not a score or a family. {suggest(key, _FAMILY_OF)}")
    family, rules = _FAMILY_OF[key], _rules(weights, settings)
    is_map = key in MAP_KEYS if probability is None else probability
    if is_map:
        prediction = _scaled(prediction, scale, is_stretched=key in MAP_KEYS)
    layers = _main_layers(family, prediction, reference, nodata, is_map)
    further = {
        Role.GRADES: grades,
        Role.BOUNDARY_GRADES: boundary_grades,
        Role.MUST_LINK: must_link,
        Role.CANNOT_LINK: cannot_link,
    }
    for role, array in further.items():
        if array is not None:
            layers[LayerKey(role, _EXPERT.name)] = _layer(array, f"`{role}`", _legend(role, rules))
    section = _section(family, layers, rules)
    if not family.of_models:
        return section.get(key, section)
    per_class = {
        own.key: {int(name): rates[own.key] for name, rates in section["per_class"].items()}
        for own in family.scores
        if own.per_class
    }
    scores = section["scores"] | per_class
    return scores[key] if key in SCORES else scores


def _scaled(probabilities: Any, scale: float | None, is_stretched: bool) -> Any:
    """A score that stretches the map is the same at any scale. For the others, whole numbers must show theirs."""
    probabilities = np.asanyarray(probabilities)
    if scale is not None:
        return probabilities / (1 / scale)
    highest = probabilities.max() if probabilities.dtype.kind in "iu" and probabilities.size else 0
    if not is_stretched and 0 < highest <= MOST_PERCENT:
        raise InputError(
            f"The probability map holds whole numbers of which the highest is {highest}, so they may not run to 255. "
            "Pass `scale=0.01` for percentages, `scale=1` for 0 and 1, or `scale=1/255` if they do."
        )
    return probabilities


def _main_layers(
    family: Family, prediction: Any, reference: Any, nodata: Any, is_map: bool
) -> dict[LayerKey, RasterLayer]:
    absent = OpenLegend(0, tuple(np.ravel(nodata).tolist()), None)
    if is_map:
        return _map_layers(prediction, reference, absent)
    if family.needs is Needs.SONAR:
        sonar = in_memory(reference, "the image", has_bands=True)
        image = DenseLayer(sonar.name, sonar, _NO_NODATA, (0, 0), 1, "same shape")
        return {_MODEL: _layer(prediction, "the prediction", absent), SONAR: image}
    key, name = (_MODEL, "the prediction") if family.of_models else (_OTHER, "the first expert")
    return {key: _layer(prediction, name, absent), _EXPERT: _layer(reference, "the reference", absent)}


def _rules(weights: Sequence[float | Fraction] | None, settings: dict[str, Any]) -> Rules:
    for name in settings:
        if name not in _SETTINGS:
            raise InputError(f"`{name}` is not a setting of a score. {suggest(name, _SETTINGS)}")
    if weights is not None:
        settings = settings | {"grades": {f"grade {code}": weight for code, weight in enumerate(weights, 1)}}
    return Settings(**settings).rules if settings else _DEFAULT_RULES


def _layer(array: Any, name: str, legend: Legend) -> RasterLayer:
    return RasterLayer(name, in_memory(array, name), legend, (0, 0), 1, "same shape")


def _legend(role: Role, rules: Rules) -> Legend:
    if role in (Role.MUST_LINK, Role.CANNOT_LINK):
        return OpenLegend(0, (0,), None)
    count = len(rules.weights)
    return FixedLegend(0, {code: code for code in range(count + 1)}, numbered(1, count), "grade")


def _map_layers(prediction: Any, reference: Any, absent: OpenLegend) -> dict[LayerKey, RasterLayer]:
    truth = np.asanyarray(reference)
    is_object = truth != 0
    if absent.nodata or truth.dtype.kind == "f":
        is_object = np.ma.masked_where(np.isin(truth, absent.nodata) | (truth != truth), is_object)
    values = in_memory(prediction, "the probability map")
    return {
        _MODEL: ProbabilityLayer(values.name, values, _NO_NODATA, (0, 0), 1, "same shape", wanted=1, classes=2),
        _EXPERT: _layer(is_object, "the reference", _NO_NODATA),
    }


def _section(family: Family, layers: dict[LayerKey, RasterLayer], rules: Rules) -> dict[str, Any]:
    shape = next(iter(layers.values())).raster.shape
    for layer in layers.values():
        if layer.raster.shape != shape:
            shapes = f"{shape_text(layer.raster.shape)}, but that of the prediction is {shape_text(shape)}"
            raise InputError(f"The shape of {layer.name} is {shapes}. They must be the same.")
    experts = [key.name for key in layers if key.role is Role.EXPERT]
    sole_grades = {name: 1 for name in experts if LayerKey(Role.GRADES, name) not in layers}
    image = Image("image", shape, None, (_MODEL.name,) * family.of_models, dict[LayerKey, Layer](layers), sole_grades)
    job = make_job(image, rules, (family.name,))
    if job.window.coarsened(job.sizes.patch).area == 1:
        region = tally_image(Inline(), job)
    else:
        with threads_runner() as runner:
            region = tally_image(runner, job)
    images = {image.name: Tallied(region.tallies, image.models, image.experts, None)}
    classes = classes_found("score", {image.name: region.tallies}, False, image.has_unsigned)
    scorer = Scorer(images, (family.name,), classes, rules)
    scope = scorer.scope(_MODEL.name if family.of_models else "")
    return scorer.section(scope) if family.of_models else family.score(scope)
