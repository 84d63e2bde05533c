"""The product, through Zarr and Dask, against the plain whole-array implementation."""

from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from segeval_dist.blocks import frontier
from segeval_dist.engine import plan
from tests.support import reference
from tests.support.helpers import assert_close, halves, patches, random_map, write_zarr

NAMES = ["a", "b", "c"]
CLASSES = dict(enumerate(NAMES, 1))
seeds = st.integers(0, 2**32)


def random_part(rng, shape):
    corner = rng.integers(shape)
    return corner.tolist(), tuple(slice(at, rng.integers(at, side) + 1) for at, side in zip(corner, shape, strict=True))


class RandomSurvey:
    def __init__(self, rng, folder, tile):
        self.rng, self.folder, self.tile, self.files = rng, folder, tile, 0

    def store(self, pixels):
        rng, self.files = self.rng, self.files + 1
        pixels = pixels.astype(rng.choice(["u1", "u1", "i2", "u4", "i8"]))
        if rng.random() < 0.5:
            return {"path": pixels, "nodata": 0}
        chunks = tuple(int(rng.integers(max(side // 3, 1), side + 5)) for side in pixels.shape)
        layouts = [{"zarr_format": 2}, {}, {"shards": (2 * chunks[0], 3 * chunks[1])}]
        path = self.folder / f"{self.files}.zarr"
        return {"path": write_zarr(path, pixels, chunks, fill_value=0, **layouts[rng.integers(3)])}

    def prediction(self, shape):
        """The layer as stored, and as it lies on the grid."""
        rng, placed = self.rng, np.zeros(shape, np.uint8)
        kind = rng.integers(7)
        if kind == 0:
            return None, placed
        if kind == 1:
            corner, part = random_part(rng, shape)
            placed[part] = random_map(rng, shape)[part]
            return self.store(placed[part]) | {"offset": corner}, placed
        if kind == 2:
            tiles = random_map(rng, [max((side + rng.integers(2) * (self.tile - 1)) // self.tile, 1) for side in shape])
            spread = tiles.repeat(self.tile, 0).repeat(self.tile, 1)[: shape[0], : shape[1]]
            placed[: spread.shape[0], : spread.shape[1]] = spread
            return self.store(tiles), placed
        placed = random_map(rng, shape)
        return self.store(placed), placed

    def expert(self, shape, may_be_part):
        rng, labels = self.rng, np.zeros(shape, np.uint8)
        corner, part = random_part(rng, shape) if may_be_part and rng.random() < 0.3 else (None, np.s_[:, :])
        labels[part] = random_map(rng, shape)[part]
        layer = self.store(labels[part]) | {"offset": corner, "background": None}
        grades, boundary_grades = np.ones(shape, np.uint8), None
        if rng.random() < 0.7:
            grades = random_map(rng, shape)
            layer |= {"grades": self.store(grades[part]), "default_grade": "moderately sure"}
            grades[grades == 0] = 2
        if rng.random() < 0.3:
            boundary_grades = random_map(rng, shape)
            layer["boundary_grades"] = self.store(boundary_grades[part])
        return layer, (labels, grades, boundary_grades)


@given(seed=seeds)
def test_whole_campaigns(score, tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    tile, ignore, equal = int(rng.choice([1, 2, 5, 8, 32])), rng.random() < 0.3, rng.random() < 0.3
    survey = RandomSurvey(rng, tmp_path_factory.mktemp("survey"), tile)
    models = ["m", "n"][: rng.integers(1, 3)]
    images, cases = {}, []
    for image in ["one", "two"][: rng.integers(1, 3)]:
        shape = tuple(rng.integers(1, 60, 2).tolist())
        predictions = {model: survey.prediction(shape) for model in models}
        names = rng.permutation(["x", "y", "z"])[: rng.integers(1, 4)].tolist()
        experts = {name: survey.expert(shape, may_be_part=name != names[0]) for name in names}
        layers = {"predictions": predictions, "experts": experts}
        images[image] = {key: {name: layer for name, (layer, _) in part.items()} for key, part in layers.items()}
        cases += [
            (model, expert, reference.Case(image, predictions[model][1], *experts[expert][1]))
            for model in models
            for expert in experts
        ]
    if not any(case.labels.any() for _, _, case in cases):
        return
    result = score(
        classes=CLASSES,
        tile=tile,
        unclassified="ignore" if ignore else "error",
        image_weights="equal" if equal else "labelled",
        images=images,
        block=[None, *range(5, 30)][rng.integers(26)],
    )

    def expected(chosen):
        return reference.section(chosen, NAMES, tile=tile, ignore=ignore, equal_images=equal)

    for model in models:
        own = [(expert, case) for name, expert, case in cases if name == model]
        by_image = {image: expected([case for _, case in own if case.image == image]) for image in images}
        by_expert = {name: expected([case for expert, case in own if expert == name]) for name, _ in own}
        overall = expected([case for _, case in own])
        assert_close(result["models"][model], overall | {"by_image": by_image, "by_expert": by_expert})


@given(seed=seeds)
def test_boundaries_when_blocks_are_deferred_and_revisited(score_pair, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 70, 2).tolist())
    prediction, labels, grades = random_map(rng, shape), random_map(rng, shape), patches(rng, shape, 3, 4)
    labels[0, 0] = 1
    allowance = int(rng.choice([0, 5]))
    with (
        patch.object(frontier, "FAR", int(rng.choice([0, 3, 10]))),
        patch.object(frontier, "_too_many", lambda far, frame: frame.far_allowance and far > allowance),
    ):
        result = score_pair(
            {"path": prediction, "nodata": 0},
            {"path": labels, "nodata": 0, "grades": grades},
            tile=1,
            measures="boundary",
            block=int(rng.integers(4, 25) if max(shape) > 20 else rng.integers(1, 6)),
        )
    assert_close(result["scores"], reference.boundary([reference.Case("image", prediction, labels, grades)]))


def test_a_busy_prediction_far_from_the_one_boundary_is_read_again_and_exact(score_pair, monkeypatch):
    shape = (96, 900)
    prediction, labels = patches(np.random.default_rng(0), shape, 3, 3), halves(20, shape)
    revisited = []

    monkeypatch.setattr(plan, "FAR_POINTS", 0)
    original = frontier.Frontier.revisit
    monkeypatch.setattr(
        frontier.Frontier,
        "revisit",
        lambda self, block, frame, record: revisited.append(frame) or original(self, block, frame, record),
    )
    result = score_pair(prediction, labels, block=32)
    assert len(revisited) > 50
    assert_close(result, reference.section([reference.Case("image", prediction, labels, np.ones(shape, int))], NAMES))


def test_distances_whose_squares_exceed_32_bits(score_pair):
    shape = (3, 70_000)
    labels, prediction = halves(5, shape), halves(6, shape)
    labels[1, 9] = 3
    prediction[:, 50_000::1000] = 3
    expected = reference.boundary([reference.Case("image", prediction, labels, np.ones(shape, int))])
    for block in (None, 4096):
        assert_close(score_pair(prediction, labels, block=block)["scores"], expected)
