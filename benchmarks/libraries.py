"""Each family as the fastest of the usual libraries computes it, on whole arrays. They all do less than segeval."""

import numpy as np
from scipy import ndimage
from skimage import measure
from skimage import metrics as image_metrics
from sklearn import metrics


def edges(labels):
    found = np.zeros(labels.shape, bool)
    np.not_equal(labels[:, :-1], labels[:, 1:], out=found[:, :-1])
    found[:-1] |= labels[:-1] != labels[1:]
    return found


def sklearn_rand(prediction, labels):
    return {"adjusted_rand": metrics.adjusted_rand_score(labels.ravel(), prediction.ravel())}


def skimage_vi(prediction, labels):
    return {"vi": image_metrics.variation_of_information(labels, prediction).sum()}


def skimage_connected(prediction, labels):
    return skimage_vi(*(measure.label(own, background=-1, connectivity=1) for own in (prediction, labels)))


def skimage_hausdorff(prediction, labels):
    return {"hausdorff": image_metrics.hausdorff_distance(edges(prediction), edges(labels))}


def scipy_hausdorff(prediction, labels):
    first, second = edges(prediction), edges(labels)
    return {
        "hausdorff": max(ndimage.distance_transform_edt(~a)[b].max() for a, b in [(first, second), (second, first)])
    }


def sod_emeasure(chances, truth):
    import py_sod_metrics

    metric = py_sod_metrics.Emeasure()
    metric.step(chances, truth)
    return {"e_max": metric.get_results()["em"]["curve"].max()}


def numpy_homogeneity(regions, image):
    """Levine-Nazif, Borsotti's deviations and Zeboudj, with `bincount` and shifted views, for 8-bit bands last."""
    flat = regions.ravel().astype(np.intp)
    areas = np.bincount(flat)
    used, sizes = np.flatnonzero(areas), np.maximum(areas, 1)
    bands = [np.ascontiguousarray(image[..., band]) for band in range(image.shape[2])]
    squares, variances = np.zeros(flat.size, np.float32), np.zeros(areas.size)
    for band in bands:
        histogram = np.bincount(flat * 256 + band.ravel(), minlength=areas.size * 256).reshape(-1, 256)
        means = histogram @ np.arange(256) / sizes
        spans = 255 - (histogram[:, ::-1] > 0).argmax(axis=1) - (histogram > 0).argmax(axis=1)
        variances += 4 * (histogram @ np.arange(256) ** 2 / sizes - means**2) / np.maximum(spans, 1) ** 2
        squares += (band.ravel() - means.astype(np.float32)[flat]) ** 2
    errors = np.bincount(flat, np.sqrt(squares))[used]
    inner, outer = np.zeros(regions.shape, np.int16), np.full(regions.shape, -1, np.int16)
    whole, head, tail = slice(None), slice(None, -1), slice(1, None)
    for a, b in [
        ((whole, head), (whole, tail)),
        ((head, whole), (tail, whole)),
        ((head, head), (tail, tail)),
        ((head, tail), (tail, head)),
    ]:
        gaps = sum(np.abs(np.subtract(band[a], band[b], dtype=np.int16)) for band in bands)
        same = regions[a] == regions[b]
        inside, outside = gaps * same, (gaps + 1) * ~same - 1
        for place in (a, b):
            np.maximum(inner[place], inside, out=inner[place])
            np.maximum(outer[place], outside, out=outer[place])
    touching = np.flatnonzero(outer >= 0)
    within = (np.bincount(flat, inner.ravel()) / sizes)[used]
    totals, counts = (
        np.bincount(flat[touching], weights, areas.size)[used] for weights in (outer.ravel()[touching], None)
    )
    across = totals / np.maximum(counts, 1)
    contrasts = np.where(within == 0, across / (255 * len(bands)), np.maximum(1 - within / np.maximum(across, 1e-9), 0))
    return {
        "levine_nazif_weighted": 1 - variances @ areas / flat.size,
        "liu_yang": np.sqrt(used.size) / (1000 * flat.size) * (errors**2 / np.sqrt(areas[used])).sum(),
        "zeboudj": contrasts @ areas[used] / flat.size,
    }
