import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
import zarr

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"


def shared(name):
    if not (SHARED_DATA / name).is_dir():
        pytest.skip(f"the real data set '{name}' is not in ../shared/data")
    return SHARED_DATA / name


def write_zarr(path, pixels, chunks=(16, 16), **options):
    zarr.create_array(str(path), data=np.asarray(pixels), chunks=chunks, overwrite=True, **options)
    return str(path)


def write_campaign(folder, **keys):
    path = folder / "campaign.yaml"
    path.write_text(yaml.safe_dump(keys, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def segeval(*arguments, cwd=None, **environment):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "segeval_dist", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=400)


def assert_close(actual, expected, where="result"):
    """Everything in `expected` is in `actual`, to 1e-12 relative."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(actual[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, value in enumerate(expected):
            assert_close(actual[index], value, f"{where}[{index}]")
    elif expected is None or actual is None or isinstance(expected, str):
        assert actual == expected, where
    else:
        # The absolute part allows for the reference's own rounding in differences that should be 0.
        slack = 0 if where.endswith("wdc") else 1e-13
        assert actual == pytest.approx(float(expected), rel=1e-12, abs=slack), where


def patches(rng, shape, classes, size):
    """A map of classes 1 to `classes`, in square patches at a random phase, which makes for many ties."""
    coarse = rng.integers(1, classes + 1, (shape[0] // size + 2, shape[1] // size + 2))
    top, left = rng.integers(size, size=2)
    return coarse.repeat(size, 0).repeat(size, 1)[top : top + shape[0], left : left + shape[1]].astype(np.uint8)


def halves(column, shape=(100, 100)):
    """Class 1, changing to class 2 at a column."""
    return np.broadcast_to(1 + (np.arange(shape[1]) >= column), shape).astype(np.uint8)


def random_map(rng, shape):
    kind = rng.integers(6)
    if kind == 0:  # one small island, so that most boundaries are far from it
        labels = np.ones(shape, np.uint8)
        top, left = rng.integers(shape)
        labels[top : top + rng.integers(4), left : left + rng.integers(1, 4)] = 2
    elif kind == 1:  # slanted and curved boundaries
        centres = rng.random((rng.integers(2, 9), 2, 1, 1)) * np.reshape(shape, (2, 1, 1))
        labels = (((np.indices(shape) - centres) ** 2).sum(axis=1).argmin(axis=0) % 3 + 1).astype(np.uint8)
    elif kind == 2:  # one corridor that winds through every block
        rows, columns = np.indices(shape)
        gaps = np.where(rows % 8 == 2, columns < shape[1] - 1, columns > 0)
        labels = (1 + ((rows % 4 == 2) & gaps)).astype(np.uint8)
    else:
        labels = patches(rng, shape, 3, rng.choice([1, 3, 8, 25]))
    if rng.random() < 0.4:
        labels[patches(rng, shape, 3, rng.choice([1, 5, 20])) == 1] = 0
    return labels


def write_lines(folder, wrong, width=100, **keys):
    """A campaign of one image for each entry of `wrong`: how many of its columns the model has wrong."""
    folder.mkdir(exist_ok=True)
    for name, columns in wrong.items():
        np.save(folder / f"{name}-labels.npy", halves(50, (20, width)))
        np.save(folder / f"{name}-cnn.npy", halves(50 + columns, (20, width)))
    images = {
        name: {"predictions": {"cnn": f"{name}-cnn.npy"}, "experts": {"a": f"{name}-labels.npy"}} for name in wrong
    }
    keys = {"name": "bay", "classes": {1: "rock", 2: "sand"}, "images": images} | keys
    return write_campaign(folder, **{key: value for key, value in keys.items() if value is not None})


def scores_only(result):
    return {key: value for key, value in result.items() if key not in ("run", "gates")}
