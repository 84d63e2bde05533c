"""Kernels at sizes and layouts that the small whole-campaign tests do not reach."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from segeval_dist.blocks.points import Points
from segeval_dist.kernels.runs import encode
from segeval_dist.kernels.sweep import MOST_SIDE
from segeval_dist.window import Window
from tests.support import reference
from tests.support.helpers import assert_close, patches


@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["?", "u1", "i2", ">u2", "f4", "i8"]))
def test_runs_decode_to_their_pixels(seed, dtype):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40), rng.choice([1, 2, 63, 64, 65, 66, 128, 129, 300])
    pixels = (patches(rng, shape, 3, rng.choice([1, 7, 100])) - 1).astype(dtype)
    for view in (pixels, pixels.T, pixels[::-1], pixels[:, : shape[1] // 2 + 1], pixels[::2, ::3]):
        starts, ends, values = encode(view)
        rows = [values[a:b].repeat(np.diff(ends[a:b], prepend=0)) for a, b in itertools.pairwise(starts)]
        np.testing.assert_array_equal(rows, view)
        assert len(ends) == len(view) + np.count_nonzero(view[:, 1:] != view[:, :-1])


def points_at(places):
    return Points(*places.T.astype(np.int32, order="C"), np.zeros(len(places), np.uint8))


@pytest.mark.parametrize("side", [40, 3000, 32_000, 2**25])
@pytest.mark.parametrize("targets", [1, 70, 5000])
def test_nearest_agrees_with_scipy_and_breaks_ties_in_reading_order(side, targets):
    rng = np.random.default_rng(side + targets)
    # On a coarse lattice, so that ties are common at any scale.
    step = max(side // 200, 1)
    drawn, asked = (np.unique(rng.integers(side // step, size=(count, 2)) * step, axis=0) for count in (targets, 1500))
    matches = points_at(drawn).nearest_to(points_at(asked), Window.of((side, side)))
    queries = np.column_stack([matches.rows, matches.columns]).astype(np.int64)
    np.testing.assert_array_equal(np.unique(queries, axis=0), asked)
    np.testing.assert_allclose(np.sqrt(matches.distances.astype(float)), cKDTree(drawn).query(queries)[0])
    np.testing.assert_array_equal(matches.nearest, reference.nearest(queries, drawn)[0])


@given(seed=st.integers(0, 2**32), spacing=st.sampled_from([1, 4, 15, 16, 47, 48, 239, 240, 300]))
def test_the_sweep_at_each_of_its_reaches(seed, spacing):
    """Targets lie on a lattice with holes, so queries tie, and some are left to the tree."""
    rng = np.random.default_rng(seed)
    corner, side = rng.integers(10**6, size=2), min(40 * spacing, MOST_SIDE)
    drawn = np.unique(rng.integers(side // spacing, size=(rng.choice([30, 900]), 2)) * spacing, axis=0) + corner
    step = rng.choice([1, spacing])
    asked = np.unique(rng.integers(side // step, size=(len(drawn), 2)) * step, axis=0) + corner
    matches = points_at(drawn).nearest_to(points_at(asked), Window(*corner.tolist(), *(corner + side).tolist()))
    queries = np.column_stack([matches.rows, matches.columns]).astype(np.int64)
    np.testing.assert_array_equal(np.unique(queries, axis=0), asked)
    np.testing.assert_array_equal(matches.nearest, reference.nearest(queries, drawn)[0])
    np.testing.assert_array_equal(matches.distances, ((drawn[matches.nearest] - queries) ** 2).sum(axis=1))


@pytest.mark.parametrize(("tile", "size"), [(2, 5), (3, 1), (32, 150)])
def test_rows_of_many_tiles_and_of_pure_noise(score_pair, tile, size):
    rng = np.random.default_rng(tile)
    prediction, labels, grades = (patches(rng, (7, 130 * tile), 3, size) for _ in range(3))
    expected = reference.section([reference.Case("image", prediction, labels, grades)], "abc", tile=tile)
    assert_close(score_pair(prediction, {"path": labels, "grades": grades}, tile=tile), expected)
