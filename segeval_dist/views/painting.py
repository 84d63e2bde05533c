"""Sampled layers as PNG pictures."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from segeval_dist import colours
from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.tables import factorise

Limits = tuple[float, float]
# An expert's labels, and the model's at the same places.
Pair = tuple[Array, Array]

CLEAR = (0, 0, 0, 0)
ERROR_LEVELS = 15


def png(indices: Array, palette: Sequence[colours.Rgb]) -> bytes:
    """A colour without an alpha is opaque."""
    table = np.array([(*colour, 255)[:4] for colour in palette], np.uint8)
    if len(table) > 256:
        return _saved(Image.fromarray(table[indices]))
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(table.tobytes(), "RGBA")
    return _saved(picture)


def _saved(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def colour_of(value: int, classes: Sequence[int]) -> str:
    """`classes` are their values, in the result's order. Any other value, such as a region's id, gets some colour."""
    return colours.class_colour(classes.index(value) if value in classes else value % 997)


def paint_classes(labels: Array, classes: Sequence[int]) -> bytes:
    values, indices = factorise(labels.ravel())
    palette = [CLEAR if value == NONE else colours.rgb(colour_of(value, classes)) for value in values.tolist()]
    return png(indices.reshape(labels.shape), palette)


def limits_of(sonar: Array) -> Limits:
    """What is shown as black and as white."""
    present = sonar[np.isfinite(sonar)]
    low, high = np.percentile(present, [0.5, 99.5]).tolist() if present.size else (0, 1)
    return (low, high) if high > low else (low - 1, low + 1)


def greys(sonar: Array, limits: Limits) -> Array:
    """From 1 to 255, with 0 for none."""
    shades = 1 + ((sonar - limits[0]) * (254 / (limits[1] - limits[0]))).clip(0, 254)
    return np.asarray(np.nan_to_num(shades)).astype(np.uint8)


def paint_sonar(shades: Array) -> bytes:
    return png(shades, [CLEAR, *((shade,) * 3 for shade in range(1, 256))])


def disagreement(pairs: Sequence[Pair], ignore_unclassified: bool) -> Array:
    """The share of the experts who labelled a pixel that the model contradicts."""
    labelled = [(drawn != NONE) & ((predicted != NONE) | (not ignore_unclassified)) for drawn, predicted in pairs]
    wrong = [counts & (drawn != predicted) for counts, (drawn, predicted) in zip(labelled, pairs, strict=True)]
    return np.asarray(np.sum(wrong, axis=0) / np.maximum(np.sum(labelled, axis=0), 1))


def paint_errors(shares: Array) -> bytes:
    """To lie over other layers."""
    alphas = [0, *np.linspace(50, 175, ERROR_LEVELS).astype(int).tolist()]
    return png(np.ceil(shares * ERROR_LEVELS), [(*colours.rgb(colours.ERROR), alpha) for alpha in alphas])


def paint_sketch(shares: Array, step: int) -> bytes:
    """The cells of `Sketch.shares`, with `step` × `step` of them as one."""
    padded = np.pad(shares, [(0, -side % step) for side in shares.shape])
    squares = padded.reshape(len(padded) // step, step, -1, step)
    labelled = np.count_nonzero(squares, axis=(1, 3))
    errors = (squares.sum(axis=(1, 3)) - labelled) / np.maximum(254 * labelled, 1)
    shades = [colours.rgb(colours.ramp(colours.ERRORS, level / (ERROR_LEVELS - 1))) for level in range(ERROR_LEVELS)]
    return png((1 + np.ceil(errors * (ERROR_LEVELS - 1))) * (labelled > 0), [CLEAR, *shades])


def paint_boundaries(shades: Array, errors: Array, experts: Sequence[Array], model: Array | None) -> bytes:
    """Over the sonar, dimmed, and tinted where the model is wrong."""
    backdrop = [colours.ramp(("#14181d", "#9aa1a8"), level / 15) for level in range(16)]
    palette = [colours.ramp((grey, colours.ERROR), tint * 0.17) for tint in range(5) for grey in backdrop]
    indices = np.ceil(errors * 4) * 16 + shades // 16
    for labels in experts:
        indices[_boundary(labels)] = len(palette)
    if model is not None:
        indices[_boundary(model)] = len(palette) + 1
    return png(indices, list(map(colours.rgb, [*palette, colours.EXPERT_LINE, colours.MODEL_LINE])))


def _boundary(labels: Array) -> Array:
    marked, known = np.zeros(labels.shape, np.bool_), labels != NONE
    marked[:-1] = (labels[:-1] != labels[1:]) & known[1:]
    marked[:, :-1] |= (labels[:, :-1] != labels[:, 1:]) & known[:, 1:]
    return np.asarray(marked & known)
