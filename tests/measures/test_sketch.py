"""Where a model is wrong, against sums over whole arrays."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from segeval_dist import Campaign
from segeval_dist.blocks.labels import NONE
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.reduction import tally_image
from segeval_dist.window import Window
from tests.support.helpers import patches, random_map

WEIGHTS = np.array([0, 2 / 3, 1 / 2, 1 / 3])


def sketch_of(model, experts, cells, block=None, **keys):
    layers = {"predictions": {"m": {"path": model, "nodata": 0}}, "experts": experts}
    campaign = Campaign(classes={1: "a", 2: "b", 3: "c"}, images={"image": layers}, **keys)
    job = make_plan(campaign, block).jobs["image"].sketched(cells, alone=True)
    (sketch,) = tally_image(Inline(), job).tallies.values()
    return sketch, job.rules.sketch_step


@settings(max_examples=max(settings().max_examples // 2, 1))
@given(seed=st.integers(0, 2**32))
def test_cells_and_spots(seed):
    rng = np.random.default_rng(seed)
    shape, ignore = tuple(rng.integers(1, 70, 2).tolist()), rng.random() < 0.4
    model, drawn = random_map(rng, shape), [(random_map(rng, shape), patches(rng, shape, 3, 5)) for _ in range(2)]
    drawn[0][0][0, 0] = 1
    experts = {str(at): {"path": labels, "nodata": 0, "grades": grades} for at, (labels, grades) in enumerate(drawn)}
    keys = {"tile": int(rng.choice([1, 5])), "unclassified": "ignore" if ignore else "error"}
    sketch, step = sketch_of(model, experts, rng.choice([1, 30, 10_000]), int(rng.integers(7, 40)), **keys)
    weights = [WEIGHTS[grades] * (labels > 0) * ((model > 0) | (not ignore)) for labels, grades in drawn]
    wrongs = [weight * (labels != model) for weight, (labels, _) in zip(weights, drawn, strict=True)]
    for (row, column), share in np.ndenumerate(sketch.shares):
        cell = Window.of((step, step)).shifted(row * step, column * step).slices
        labelled, wrong = (sum(own[cell].sum() for own in side) for side in (weights, wrongs))
        assert (share == 0, share == 1) == (labelled == 0, labelled > 0 and wrong == 0)
        assert not labelled or abs(share - 1.5 - 254 * wrong / labelled) <= 0.501
    mistakes = {
        (a, b)
        for (labels, _), own in zip(drawn, wrongs, strict=True)
        for a, b in zip(labels[own > 0], model[own > 0], strict=True)
    }
    found = [(a + 1, 0 if b == NONE else b + 1, row, column) for a, b, _, row, column in sketch.spots.tolist()]
    assert {spot[:2] for spot in found} == mistakes
    assert all(
        model[row, column] == b and a in [labels[row, column] for labels, _ in drawn] for a, b, row, column in found
    )


def test_the_worst_places_are_centred_and_ranked_by_certainty():
    labels, model, grades = np.ones((3, 900, 1200), np.uint8)
    model[300:360, 700:760] = model[600:670, 200:270] = 2
    grades[600:] = 3
    sketch, _ = sketch_of(model, {"a": {"path": labels, "grades": grades}}, 512**2, 256)
    centres = [
        ((place.window.top + place.window.bottom) // 2, (place.window.left + place.window.right) // 2)
        for place in sketch.places
    ]
    np.testing.assert_allclose(centres, [(330, 730), (635, 235)], atol=20)
    np.testing.assert_allclose([place.wrong for place in sketch.places], [3600 * 2 / 3, 4900 / 3], rtol=1e-5)
