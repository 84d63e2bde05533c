"""The measures written plainly, on whole arrays, with nothing from the product. 0 is a pixel with no class."""

from dataclasses import dataclass

import numpy as np

WEIGHTS = (2 / 3, 1 / 2, 1 / 3)


@dataclass
class Case:
    """One model and one expert on one image."""

    image: str
    prediction: np.ndarray
    labels: np.ndarray
    grades: np.ndarray
    boundary_grades: np.ndarray | None = None


def mean(values):
    values = [value for value in values if value is not None]
    return sum(values) / len(values) if values else None


def ratio(part, whole):
    return part / whole if whole else None


def scored_labels(case, ignore):
    return np.where(case.prediction > 0, case.labels, 0) if ignore else case.labels


def mixed_tiles(labels, tile):
    mixed = np.zeros(labels.shape, bool)
    for top in range(0, labels.shape[0], tile):
        for left in range(0, labels.shape[1], tile):
            inside = np.s_[top : top + tile, left : left + tile]
            mixed[inside] = len(set(labels[inside].ravel().tolist()) - {0}) > 1
    return mixed


def confusion(cases, names, weights=WEIGHTS, tile=32, ignore=False):
    count = len(names)
    by_kind, pixels = (
        np.zeros((2, count + 1, count + 1), np.longdouble),
        np.zeros((count + 1, count + 1), int),
    )
    for case in cases:
        labels = scored_labels(case, ignore)
        seen = labels > 0
        cell = (labels[seen] - 1, np.where(case.prediction > 0, case.prediction - 1, count)[seen])
        weight = np.array(weights)[case.grades[seen] - 1] / tile**2
        np.add.at(by_kind, (mixed_tiles(labels, tile)[seen].astype(int), *cell), weight)
        np.add.at(pixels, cell, 1)
    matrix = by_kind.sum(axis=0)
    per_class = {name: class_rates(matrix, index) for index, name in enumerate(names)}
    scores = {f"mean_{key}": mean(r[key] for r in per_class.values()) for key in ("gcr", "ecr", "iou", "dice")}
    for key, part in [
        ("", matrix),
        ("_homogeneous", by_kind[0]),
        ("_mixed", by_kind[1]),
        ("_unweighted", pixels),
    ]:
        scores[f"accuracy{key}"] = ratio(part.trace(), part.sum())
    scores |= agreement(matrix, pixels)
    covered = sum(((case.labels > 0) & (case.prediction > 0)).sum() for case in cases)
    scores["coverage"] = ratio(covered, sum((case.labels > 0).sum() for case in cases))
    matrices = {"weighted": matrix[:-1].tolist(), "pixels": pixels[:-1].tolist()}
    return {"scores": scores, "per_class": per_class, "confusion": matrices}


def class_rates(matrix, i):
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    used = np.flatnonzero(rows)
    alarms = mean(matrix[j, i] / rows[j] for j in used if j != i) or 0
    return {
        "gcr": ratio(matrix[i, i], rows[i]),
        "ecr": (1 - matrix[i, i] / rows[i] + alarms) / 2 if rows[i] else None,
        "precision": 0 if rows[i] and not columns[i] else ratio(matrix[i, i], columns[i]),
        "iou": ratio(matrix[i, i], rows[i] + columns[i] - matrix[i, i]),
        "dice": ratio(2 * matrix[i, i], rows[i] + columns[i]),
    }


def agreement(matrix, pixels):
    if not pixels.sum():
        return dict.fromkeys(["kappa", "mcc", "quantity_disagreement", "allocation_disagreement"])
    shares = matrix / matrix.sum()
    rows, columns, right = shares.sum(axis=1), shares.sum(axis=0), shares.trace()
    chance = rows @ columns
    kappa, mcc = 1, 1
    if pixels.trace() < pixels.sum():
        kappa = (right - chance) / (1 - chance)
        constant = np.count_nonzero(rows) == 1 or np.count_nonzero(columns) == 1
        mcc = 0 if constant else (right - chance) / np.sqrt((1 - rows @ rows) * (1 - columns @ columns))
    return {
        "kappa": kappa,
        "mcc": mcc,
        "quantity_disagreement": np.abs(rows - columns).sum() / 2,
        "allocation_disagreement": np.minimum(rows - shares.diagonal(), columns - shares.diagonal()).sum(),
    }


def edges(labels):
    """Where a pixel differs from its right neighbour, and where from its lower one."""
    right, below = np.zeros((2, *labels.shape), bool)
    right[:, :-1] = (labels[:, :-1] != labels[:, 1:]) & (labels[:, :-1] > 0) & (labels[:, 1:] > 0)
    below[:-1] = (labels[:-1] != labels[1:]) & (labels[:-1] > 0) & (labels[1:] > 0)
    return right, below


def nearest(queries, targets):
    """By trying every pair. Targets are in reading order, so the first of a tie is the right one."""
    index = np.array([((targets - query) ** 2).sum(axis=1).argmin() for query in queries], int)
    return index, ((targets[index] - queries) ** 2).sum(axis=1)


def boundary_terms(case, weights, ignore):
    labels = scored_labels(case, ignore)
    right, below = edges(labels)
    own = np.array([np.inf, *weights])[case.grades]
    weight = np.minimum(own, np.where(right, np.roll(own, -1, 1), np.inf))
    weight = np.minimum(weight, np.where(below, np.roll(own, -1, 0), np.inf))
    if case.boundary_grades is not None:
        weight = np.where(case.boundary_grades > 0, np.array([0, *weights])[case.boundary_grades], weight)
    targets, drawn = np.argwhere(right | below), weight[right | below]
    queries = np.argwhere(np.logical_or(*edges(np.where(labels > 0, case.prediction, 0))))
    terms = {"drawn": drawn.sum(), "earned": 0, "unearned": len(queries), "labelled": (labels > 0).sum()}
    if not len(targets) or not len(queries):
        return terms | dict.fromkeys(["wdc_peak", "fd_peak"], 0 if len(targets) else None)
    index, squared = nearest(queries, targets)
    w, n = drawn[index], np.bincount(index)[index]
    g = np.exp(-squared * w**2)
    found, false = w * g / n, (1 - g) * n
    return terms | {
        "earned": found.sum(),
        "unearned": (1 - g / n).sum(),
        "wdc_peak": (found.sum() / found.max() / drawn.sum()) ** (1 / 6) if found.max() else 0,
        "fd_peak": 1 - np.exp(-false.sum() / false.max() / drawn.sum()) if false.max() else 0,
    }


def averaged(cases, terms, key, equal_images):
    values, sizes = [], []
    for image in {case.image for case in cases}:
        own = [term for case, term in zip(cases, terms, strict=True) if case.image == image and term["labelled"]]
        if (value := mean(term[key] for term in own)) is not None:
            values.append(value)
            sizes.append(1 if equal_images else mean(term["labelled"] for term in own))
    return np.average(values, weights=sizes) if values else None


def boundary(cases, weights=WEIGHTS, ignore=False, equal_images=False):
    terms = [boundary_terms(case, weights, ignore) for case in cases]
    drawn, earned, unearned = (sum(term[key] for term in terms) for key in ("drawn", "earned", "unearned"))
    return {
        "wdc": (earned / drawn) ** (1 / 6) if drawn else None,
        "fd": 1 - np.exp(-unearned / drawn) if drawn else int(unearned > 0),
        **{key: averaged(cases, terms, key, equal_images) for key in ("wdc_peak", "fd_peak")},
    }


def section(cases, names, weights=WEIGHTS, tile=32, ignore=False, equal_images=False):
    expected = confusion(cases, names, weights, tile, ignore)
    expected["scores"] |= boundary(cases, weights, ignore, equal_images)
    return expected
