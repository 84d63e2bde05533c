"""The distance, partition, E-measure and homogeneity families, written plainly. 0 is a pixel with no class."""

from collections import Counter
from fractions import Fraction
from math import comb, log2

import numpy as np
from scipy import ndimage

from tests.support.reference import edges, mean, nearest, scored_labels


def averaged(cases, values, equal_images=False):
    """`values` are each case's labelled pixels and its scores."""
    result = {}
    for key in {key for _, scores in values for key in scores}:
        means, sizes = [], []
        for image in sorted({case.image for case in cases}):
            own = [value for case, value in zip(cases, values, strict=True) if case.image == image and value[0]]
            if any(key in scores for _, scores in own):
                means.append(mean(scores.get(key) for _, scores in own))
                sizes.append(1 if equal_images else mean(size for size, _ in own))
        result[key] = np.average(means, axis=0, weights=sizes) if means else None
    return result


def distance(cases, ignore=False, tolerance=2):
    forward, backward = [], []
    if not any(scored_labels(case, ignore).any() for case in cases):
        return dict.fromkeys(["hausdorff", "hd95", "assd", "boundary_precision", "boundary_recall", "boundary_f"])
    for case in cases:
        labels = scored_labels(case, ignore)
        drawn, predicted = (
            np.argwhere(np.logical_or(*edges(side))) for side in (labels, case.prediction * (labels > 0))
        )
        for found, queries, targets in [(forward, predicted, drawn), (backward, drawn, predicted)]:
            if len(queries):
                found += (
                    list(np.sqrt(nearest(queries, targets)[1]))
                    if len(targets)
                    else [np.hypot(*labels.shape)] * len(queries)
                )
    if not forward and not backward:
        return {"hausdorff": 0, "hd95": 0, "assd": 0, "boundary_precision": 1, "boundary_recall": 1, "boundary_f": 1}
    precision, recall = (mean(int(length <= tolerance) for length in side) for side in (forward, backward))
    return {
        "hausdorff": max(forward + backward),
        "hd95": max(np.percentile(side, 95) for side in (forward, backward) if side),
        "assd": np.mean(forward + backward),
        "boundary_precision": precision or 0,
        "boundary_recall": recall,
        "boundary_f": 2 * precision * recall / (precision + recall) if precision and recall else 0,
    }


def parts(values, domain):
    """4-connected parts within the domain, in order of value and then of first pixel."""
    numbered = np.zeros(values.shape, int)
    for value in np.unique(values[domain]):
        own, _ = ndimage.label((values == value) & domain)
        numbered[own > 0] = own[own > 0] + numbered.max()
    return numbered


def table(rows, columns, domain):
    cells = Counter(zip(rows[domain].tolist(), columns[domain].tolist(), strict=True))
    return cells, Counter(rows[domain].tolist()), Counter(columns[domain].tolist())


def pairs(sizes):
    return sum(comb(size, 2) for size in sizes.values())


def partition_of(prediction, labels, connected=False, must_link=None, cannot_link=None):
    domain, scores = labels > 0, {}
    drawn, segments = (parts(side, domain) if connected else side for side in (labels, prediction))
    (cells, rows, columns), n = table(drawn, segments, domain), int(domain.sum())
    if n:
        wrong, total = pairs(rows) + pairs(columns) - 2 * pairs(cells), comb(n, 2)
        chance = Fraction(pairs(rows) * pairs(columns), total or 1)
        paired, taken = 0, (set(), set())
        for (i, j), count in sorted(cells.items(), key=lambda cell: (-cell[1], cell[0])):
            if i not in taken[0] and j not in taken[1]:
                paired += count
                taken[0].add(i), taken[1].add(j)
        split = sum(count / n * log2(rows[i] / count) for (i, _), count in cells.items())
        merge = sum(count / n * log2(columns[j] / count) for (_, j), count in cells.items())
        best = {i: max(c / (rows[i] + columns[j] - c) for (k, j), c in cells.items() if k == i) for i in rows}
        refined = max(
            sum(Fraction(c * c, totals[cell[axis]]) for cell, c in cells.items())
            for axis, totals in enumerate((rows, columns))
        )
        scores = {
            "rand": 1 - Fraction(wrong, total or 1),
            "adjusted_rand": (pairs(cells) - chance) / (Fraction(pairs(rows) + pairs(columns), 2) - chance)
            if wrong
            else 1,
            "hubert": 1 - 2 * Fraction(wrong, total or 1),
            "vi": split + merge,
            "vi_split": split,
            "vi_merge": merge,
            "gce": 1 - refined / n,
            "covering": sum(best[i] * rows[i] for i in rows) / n,
            "vinet": 1 - Fraction(paired, n),
        }
    counted = []
    marked = np.any([layer > 0 for layer in (labels, must_link, cannot_link) if layer is not None], axis=0)
    for given, default in [(must_link, parts(labels, domain)), (cannot_link, labels)]:
        own = segments if given is None or not connected else parts(prediction, marked)
        links = default if given is None else given
        counted.append((*map(pairs, table(links, own, links > 0)), int((links > 0).sum())))
    (a, linked, _, size), (same, one_region, one_segment, other_size) = counted
    d = one_segment - same
    b, c = comb(other_size, 2) - one_region - d, linked - a
    if size or other_size:
        scores["wl_rand"] = Fraction(a + b, a + b + c + d) if a + b + c + d else 1
    return n or max(size, other_size), {key: float(value) for key, value in scores.items()}


def enhanced_alignment(found, truth):
    if truth.all() or not truth.any():
        return (found == truth).mean()
    x, y = found - found.mean(), truth - truth.mean()
    return ((1 + 2 * x * y / (x**2 + y**2)) ** 2 / 4).mean()


def e_measures(prediction, labels):
    predicted, drawn = prediction[labels > 0], labels[labels > 0]
    used = {*predicted.tolist(), *drawn.tolist()} - {0}
    return drawn.size, {value: enhanced_alignment(predicted == value, drawn == value) for value in used}


def map_scores(values, truth):
    """Both flat. A NaN is wrong at every threshold."""
    known = ~np.isnan(values)
    own = values[known]
    stretched = (values - own.min()) / np.ptp(own) if own.size and np.ptp(own) else values

    def at(found):
        return enhanced_alignment(np.where(known, found & own.any(), ~truth), truth)

    levels = np.floor(stretched * 255)
    return truth.size, {
        "curve": np.array([at(levels >= level) for level in range(256)]),
        "e_adaptive": at(stretched >= min(2 * stretched[known].mean(), 1) if own.size else known),
        "mae": np.where(known, np.abs(stretched - truth), 1).mean(),
    }


def texture(greys, region, within):
    """Over the pairs of neighbours in the region whose first pixel is `within`: the attributes, or None."""
    steps = np.concatenate(
        [
            np.abs(np.diff(greys, axis=0))[region[1:] & region[:-1] & within[:-1]],
            np.abs(np.diff(greys, axis=1))[region[:, 1:] & region[:, :-1] & within[:, :-1]],
        ]
    )
    return np.array([steps.mean() / 15, np.sqrt((steps**2).mean()) / 15, (steps > 0).mean()]) if steps.size else None


def disparity(first, second):
    if first is None or second is None or not (first.any() or second.any()):
        return 0
    return np.linalg.norm(first - second) / (np.linalg.norm(first) + np.linalg.norm(second))


def homogeneity(image, segments, domain, order=1):
    """`image` has its bands last."""
    values = image.astype(float)
    lows, widths = values[domain].min(axis=0), np.ptp(values[domain], axis=0)
    if image.dtype == np.uint8:
        lows, widths = lows * 0, widths * 0 + 255
    farthest = np.linalg.norm(widths, order) or 1
    ids = np.where(domain, segments.astype(int), -1)
    inner, outer, touching = np.zeros(ids.shape), np.full(ids.shape, -1.0), set()
    wide_ids, wide = np.pad(ids, 1, constant_values=-1), np.pad(values, ((1, 1), (1, 1), (0, 0)))
    for row, column in np.ndindex(3, 3):
        place = np.s_[row : row + ids.shape[0], column : column + ids.shape[1]]
        gap, other = np.linalg.norm(wide[place] - values, order, axis=2) / farthest, wide_ids[place]
        meets = (other != ids) & (other >= 0) & domain
        inner, outer = np.maximum(inner, np.where(other == ids, gap, 0)), np.maximum(outer, np.where(meets, gap, -1))
        touching |= set(zip(ids[meets].tolist(), other[meets].tolist(), strict=True))
    regions = {number: ids == number for number in np.unique(ids[domain]).tolist()}
    areas, total, count = {i: region.sum() for i, region in regions.items()}, domain.sum(), len(regions)
    means = {i: values[region].mean(axis=0) for i, region in regions.items()}
    greys = np.clip(np.floor((values.sum(axis=2) - lows.sum()) * 16 / (widths.sum() or 1)), 0, 15)
    textures = {i: texture(greys, region, region) for i, region in regions.items()}
    textures = {i: own for i, own in textures.items() if own is not None and own[2] > 0.5}
    sums = Counter()
    for i, region in regions.items():
        own, area = values[region], areas[i]
        variance = sum(4 * band.var() / np.ptp(band) ** 2 for band in own.T if np.ptp(band))
        error = np.linalg.norm(own - means[i], axis=1).sum() if np.ptp(own, axis=0).any() else 0
        inside, outside = inner[region].mean(), mean(outer[region & (outer >= 0)]) or 0
        gaps = {j: np.linalg.norm(means[i] - means[j], order) / farthest for k, j in touching if k == i}
        later = [axis >= axis[region].mean() for axis in np.indices(ids.shape)]
        uneven = max(disparity(texture(greys, region, half), texture(greys, region, ~half)) for half in later)
        unlike = [
            disparity(textures[i], textures[j]) if {i, j} <= set(textures) else 1 if {i, j} & set(textures) else gap
            for j, gap in gaps.items()
        ]
        sums.update(
            levine_nazif=-variance,
            levine_nazif_weighted=-variance * area / total,
            liu_yang=error**2 / np.sqrt(area) * np.sqrt(count) / (1000 * total),
            borsotti=(error**2 / (1 + np.log(area)) + (list(areas.values()).count(area) / area) ** 2)
            * np.sqrt(count)
            / (1000 * total),
            zeboudj=area / total * (outside if inside == 0 else max(1 - inside / outside, 0) if outside else 0),
            rosenberger=area / total * (variance - (mean(gaps.values()) or 0)) / count / 2,
            rosenberger_textured=area
            / total
            * ((uneven if i in textures else variance) - (mean(unlike) or 0))
            / count
            / 2,
        )
    starts = {"levine_nazif": 1, "levine_nazif_weighted": 1, "rosenberger": 0.5, "rosenberger_textured": 0.5}
    return int(total), {key: starts.get(key, 0) + value for key, value in sums.items()}
