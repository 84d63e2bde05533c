"""What a team would write without segeval: one Dask task a chunk, on threads, reading with zarr-python.

Both scripts do less than segeval. They treat each chunk as an image of its own, so their boundary scores are
wrong along seams, and they leave out ties, tile homogeneity and every check of the input.
"""

from functools import cache
from math import lcm
from pathlib import Path

import dask
import numpy as np
import yaml
import zarr
from scipy.ndimage import distance_transform_edt
from scipy.spatial import cKDTree

from benchmarks.libraries import edges
from segeval_dist.window import Window

WEIGHTS = np.array([0, 2 / 3, 1 / 2, 1 / 3])
# Small chunks are grouped into tasks of about this side.
TASK_SIDE = 2048


def _boundary_sums(nearest, distances, weights, drawn):
    credit = np.exp(-((distances * weights) ** 2)) / np.bincount(nearest)[nearest]
    return np.array([(weights * credit).sum(), (1 - credit).sum(), drawn])


def usual_chunk(read, models, experts, count, _is_partial):
    from sklearn.metrics import confusion_matrix

    matrix, sums = np.zeros((count, count)), np.zeros(3)
    model = read(*models)
    found = edges(model)
    for name in experts:
        labels, weights = read(name), WEIGHTS[read(f"{name}-grades")]
        matrix += confusion_matrix(
            labels.ravel() - 1, model.ravel() - 1, labels=range(count), sample_weight=weights.ravel()
        )
        drawn = edges(labels)
        if drawn.any():
            distances, (rows, columns) = distance_transform_edt(~drawn, return_indices=True)
            nearest = rows[found] * labels.shape[1] + columns[found]
            sums += _boundary_sums(nearest, distances[found], weights.ravel()[nearest], weights[drawn].sum())
    return matrix[None], sums[None]


def tuned_chunk(read, models, experts, count, is_partial):
    matrices, sums = np.zeros((len(models), count, count)), np.zeros((len(models), 3))
    side = 1 << count.bit_length()
    kind = np.min_scalar_type(4 * side**2 - 1).type
    model_code = cache(lambda name: read(name) * kind(4))
    found = cache(lambda name: np.column_stack(np.divmod(np.flatnonzero(edges(read(name))), read(name).shape[1])))
    for name in experts:
        labels = read(name)
        if is_partial and not labels.any():
            continue
        grades, drawn = read(f"{name}-grades"), np.flatnonzero(edges(labels))
        if drawn.size:
            places = np.column_stack(np.divmod(drawn, labels.shape[1]))
            tree, weights = cKDTree(places, balanced_tree=False, compact_nodes=False), WEIGHTS[grades.ravel()[drawn]]
        for at, model in enumerate(models):
            code = labels * kind(4 * side)
            code |= model_code(model)
            code |= grades
            counts = np.bincount(code[labels > 0] if is_partial else code.ravel(), minlength=4 * side**2)
            matrices[at] += counts.reshape(side, side, 4)[1 : count + 1, 1 : count + 1] @ WEIGHTS
            if drawn.size:
                distances, nearest = tree.query(
                    found(model)[labels[*found(model).T] > 0] if is_partial else found(model)
                )
                sums[at] += _boundary_sums(nearest, distances, weights[nearest], weights.sum())
    return matrices, sums


def run(per_chunk, campaign: Path, threads: int, is_partial: bool = False) -> dict[str, float]:
    """The scores of the first model."""
    keys = yaml.safe_load(campaign.read_text())
    models, experts = (list(keys["images"]["mosaic"][role]) for role in ("predictions", "experts"))
    open_array = cache(lambda folder, name: zarr.open_array(folder / f"{name}.zarr", mode="r"))

    def task(folder, window):
        @cache
        def read(name):
            array = open_array(folder, name)
            if (tile := open_array(folder, experts[0]).shape[0] // array.shape[0]) == 1:
                return array[window.slices]
            return array[window.coarsened((tile, tile)).slices].repeat(tile, 1).repeat(tile, 0)

        return per_chunk(read, models, experts, len(keys["classes"]), is_partial)

    def windows(folder):
        array = open_array(folder, experts[0])
        rows, columns = (lcm(chunk, TASK_SIDE) for chunk in array.chunks)
        return Window.of(array.shape).parts((max(array.chunks[0], rows * TASK_SIDE // columns), columns))

    folders = sorted(campaign.parent.glob("images/*")) or [campaign.parent]
    tasks = [dask.delayed(task)(folder, window) for folder in folders for window in windows(folder)]
    parts = dask.compute(*tasks, scheduler="threads", num_workers=threads)
    matrix, (earned, unearned, drawn) = (sum(terms)[0] for terms in zip(*parts, strict=True))
    return {
        "accuracy": matrix.trace() / matrix.sum(),
        "wdc": (earned / drawn) ** (1 / 6),
        "fd": 1 - np.exp(-unearned / drawn),
    }
