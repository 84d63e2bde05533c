"""Do the 95% intervals cover the truth? `python -m benchmarks.coverage` draws many synthetic surveys to see.

The true value of a score is the one over all the surveys of a kind together.
"""

import multiprocessing
import os
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import THREADS, header, row
from segeval_dist import Campaign
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.steps import reduce_images
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.measures import Tallies
from segeval_dist.result.scoring import Scorer, Tallied
from segeval_dist.window import Window

# Images, and their side. Patches are about 50 pixels wide.
KINDS = [(1, 1024), (6, 384), (40, 160)]
PATCH_SIZE = 55
KEYS = ["accuracy", "mean_gcr", "mean_iou", "kappa", "wdc", "fd", "rock/gcr"]


class Survey(NamedTuple):
    result: dict[str, Any]
    tallies: list[Tallies]


def simulate(images: int, side: int, seed: int) -> Survey:
    """One expert, and two models that are equally good."""
    layers = {}
    for number in range(images):
        scene = Scene(10**6 + 1000 * seed + number, Window.of((side, side)), PATCH_SIZE)
        labels, grades = scene.expert(0)
        predictions = {"a": scene.model(0, 2), "b": scene.model(1, 2)}
        layers[str(number)] = {"predictions": predictions, "experts": {"e": {"path": labels, "grades": grades}}}
    plan = make_plan(Campaign(classes=CLASSES, images=layers))
    regions = [tally_image(Inline(), job) for job in plan.jobs.values()]
    result = reduce_images(plan, regions).document
    del result["models"]["a"]["by_image"], result["models"]["b"]
    return Survey(result, [{key: own for key, own in region.tallies.items() if key.model == "a"} for region in regions])


def pick(section: dict[str, Any], key: str, overall: str, per_class: str) -> Any:
    name, _, rate = key.rpartition("/")
    return section[per_class][name][rate] if name else section[overall][key]


def true_values(surveys: list[Survey]) -> dict[str, float]:
    tallies = (own for survey in surveys for own in survey.tallies)
    images = {str(at): Tallied(own, ["a"], ["e"]) for at, own in enumerate(tallies)}
    rules = Campaign(classes=CLASSES, images={"none": {}}).rules
    scorer = Scorer(images, ["confusion", "boundary"], dict(enumerate(CLASSES.values())), rules)
    section = scorer.section(scorer.scope("a"))
    return {key: pick(section, key, "scores", "per_class") for key in [*KEYS, "accuracy_unweighted"]}


def coverage_of(surveys: list[Survey], key: str, truth: float) -> tuple[float, float]:
    """The share of intervals that cover the truth, a null one counting as a miss; and their width over that needed."""
    models = [survey.result["models"]["a"] for survey in surveys]
    intervals = np.array([pick(model, key, "intervals", "per_class_intervals") or [np.nan] * 2 for model in models])
    needed = 2 * 1.96 * np.std([pick(model, key, "scores", "per_class") for model in models], ddof=1)
    return ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean(), np.nanmean(np.diff(intervals)) / needed


def per_pixel_coverage(surveys: list[Survey], truth: float) -> float:
    """Of the binomial interval for plain accuracy, which takes the pixels to be independent."""
    matrices = [np.array(survey.result["models"]["a"]["confusion"]["pixels"]) for survey in surveys]
    shares, pixels = np.array([(matrix.trace() / matrix.sum(), matrix.sum()) for matrix in matrices]).T
    return (np.abs(shares - truth) <= 1.96 * np.sqrt(shares * (1 - shares) / pixels)).mean()


def false_alarms(surveys: list[Survey], key: str) -> float:
    found = [entry["p"] for survey in surveys for entry in survey.result["comparisons"] if entry["score"] == key]
    return np.mean([p < 0.05 for p in found])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=300, help="of each kind")
    count = parser.parse_args().surveys
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    compared = [key for key in KEYS if "/" not in key]
    header("images", *KEYS, "per pixel", "called different: mean_gcr; all six")
    for images, side in KINDS:
        with ProcessPoolExecutor(THREADS, multiprocessing.get_context("spawn")) as pool:
            surveys = list(pool.map(partial(simulate, images, side), range(count), chunksize=10))
        truth = true_values(surveys)
        cells = ["{:.0%}, {:.2f}×".format(*coverage_of(surveys, key, truth[key])) for key in KEYS]
        alarms = [false_alarms(surveys, key) for key in compared]
        called = f"{false_alarms(surveys, 'mean_gcr'):.1%}; {min(alarms):.1%} to {max(alarms):.1%}"
        row(f"{images} of {side}²", *cells, f"{per_pixel_coverage(surveys, truth['accuracy_unweighted']):.0%}", called)


if __name__ == "__main__":
    main()
