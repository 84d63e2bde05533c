"""What reading finds out about the layers themselves, beside the tallies of their scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.block import Block, LayerKey, Role
from segeval_dist.blocks.counts import Count, count_pixels
from segeval_dist.blocks.labels import Labels
from segeval_dist.kernels.runs import codes_at, decode

# A whole-number probability above this is not a percentage.
MOST_PERCENT = 100


class Findings(NamedTuple):
    disputed: Mapping[LayerKey, int]  # the pixels at which a layer's tiles disagree
    past_percent: frozenset[LayerKey]  # the probability maps with a value above MOST_PERCENT
    counts: Mapping[Count, int]

    @classmethod
    def of(cls, block: Block, fill_labels: Mapping[LayerKey, int]) -> Findings:
        disputed = {key: _disputed(block, key, found.disputed) for key, found in block.layers.items() if found.disputed}
        maps = (LayerKey(Role.MODEL, model) for model in block.probability_of)
        past_percent = frozenset(key for key in maps if _passes_percent(block, key))
        return cls(disputed, past_percent, count_pixels(block, fill_labels))

    @classmethod
    def total(cls, parts: Iterable[Findings]) -> Findings:
        """Of different blocks."""
        disputed, past_percent, counts = Counter[LayerKey](), frozenset[LayerKey](), Counter[Count]()
        for part in parts:
            disputed.update(part.disputed)
            past_percent |= part.past_percent
            counts.update(part.counts)
        return cls(dict(disputed), past_percent, dict(counts))

    @classmethod
    def union(cls, parts: Iterable[Findings]) -> Findings:
        """Of the same blocks, read for different models. Each has counted the experts' layers."""
        disputed, past_percent, counts = dict[LayerKey, int](), frozenset[LayerKey](), dict[Count, int]()
        for part in parts:
            disputed |= part.disputed
            past_percent |= part.past_percent
            counts |= part.counts
        return cls(disputed, past_percent, counts)

    def about(self, is_wanted: Callable[[LayerKey], bool]) -> Findings:
        disputed = {key: pixels for key, pixels in self.disputed.items() if is_wanted(key)}
        counts = {count: pixels for count, pixels in self.counts.items() if is_wanted(count.model or count.reference)}
        return Findings(disputed, frozenset(filter(is_wanted, self.past_percent)), counts)


def _disputed(block: Block, key: LayerKey, disputed: Labels) -> int:
    """A model is read only in blocks that hold labels. So only its labelled pixels count, or a block's size would."""
    if key.role is Role.EXPERT:
        return disputed.pixels
    unlabelled = disputed
    for labels in block.named(Role.EXPERT).values():
        unlabelled = unlabelled.outside(labels)
    points = [np.column_stack(samples[:2]) for samples in block.samples.values()]
    rows, columns = np.unique(np.vstack([np.empty((0, 2), np.int64), *points]), axis=0).T.copy()
    return disputed.pixels - unlabelled.pixels + int(np.count_nonzero(codes_at(unlabelled.runs, rows, columns)))


def _passes_percent(block: Block, key: LayerKey) -> bool:
    values, present = block.images[key]
    if values.dtype != np.uint8 or values.max() <= MOST_PERCENT:
        return False
    return not present.has_gaps or bool(values[0].max(initial=0, where=decode(present.runs) != 0) > MOST_PERCENT)
