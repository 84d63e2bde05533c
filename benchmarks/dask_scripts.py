"""What a team would write without segeval: one Dask task a chunk, on threads, reading with zarr-python.

Both scripts do less than segeval. They treat each chunk as an image of its own, so their boundary scores are
wrong along seams, and they leave out ties, tile homogeneity and every check of the input.
"""

from pathlib import Path

import dask
import numpy as np
import zarr
from scipy.ndimage import distance_transform_edt
from scipy.spatial import cKDTree
from sklearn.metrics import confusion_matrix

from benchmarks.libraries import edges
from benchmarks.surveys import CLASSES, EXPERTS, LAYERS

WEIGHTS = np.array([0, 2 / 3, 1 / 2, 1 / 3])
COUNT = len(CLASSES)


def _boundary_sums(nearest, distances, weights, drawn):
    credit = np.exp(-((distances * weights) ** 2)) / np.bincount(nearest)[nearest]
    return np.array([(weights * credit).sum(), (1 - credit).sum(), drawn])


def usual_chunk(layers):
    matrix, sums = np.zeros((COUNT, COUNT)), np.zeros(3)
    model = layers["model"]
    found = edges(model)
    for name in EXPERTS:
        labels, weights = layers[name], WEIGHTS[layers[f"{name}-grades"]]
        matrix += confusion_matrix(
            labels.ravel() - 1, model.ravel() - 1, labels=range(COUNT), sample_weight=weights.ravel()
        )
        drawn = edges(labels)
        if drawn.any():
            distances, (rows, columns) = distance_transform_edt(~drawn, return_indices=True)
            nearest = rows[found] * labels.shape[1] + columns[found]
            sums += _boundary_sums(nearest, distances[found], weights.ravel()[nearest], weights[drawn].sum())
    return matrix, sums


def tuned_chunk(layers):
    matrix, sums = np.zeros((COUNT, COUNT)), np.zeros(3)
    model = layers["model"]
    width = model.shape[1]
    found = np.column_stack(np.divmod(np.flatnonzero(edges(model)), width))
    model_code = model << 2
    for name in EXPERTS:
        labels, grades = layers[name], layers[f"{name}-grades"]
        code = labels * np.uint8(32)
        code |= model_code
        code |= grades
        matrix += np.bincount(code.ravel(), minlength=256).reshape(8, 8, 4)[1:, 1:] @ WEIGHTS
        drawn = np.flatnonzero(edges(labels))
        if drawn.size:
            tree = cKDTree(np.column_stack(np.divmod(drawn, width)), balanced_tree=False, compact_nodes=False)
            distances, nearest = tree.query(found)
            weights = WEIGHTS[grades.ravel()[drawn]]
            sums += _boundary_sums(nearest, distances, weights[nearest], weights.sum())
    return matrix, sums


def run(per_chunk, campaign: Path, threads: int) -> dict[str, float]:
    arrays = {name: zarr.open_array(campaign.parent / f"{name}.zarr", mode="r") for name in LAYERS}

    def task(index):
        return per_chunk({name: array.blocks[index] for name, array in arrays.items()})

    tasks = [dask.delayed(task)(index) for index in np.ndindex(arrays["model"].cdata_shape)]
    parts = dask.compute(*tasks, scheduler="threads", num_workers=threads)
    matrix, (earned, unearned, drawn) = (sum(terms) for terms in zip(*parts, strict=True))
    return {
        "accuracy": matrix.trace() / matrix.sum(),
        "wdc": (earned / drawn) ** (1 / 6),
        "fd": 1 - np.exp(-unearned / drawn),
    }
