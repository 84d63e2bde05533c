"""What all the experts say of each pixel. Maps have few such patterns, so the rest is work on a small table."""

from typing import NamedTuple

import numpy as np

from segeval_dist.blocks.block import Block, LayerKey, Role
from segeval_dist.blocks.labels import NONE
from segeval_dist.kernels.jit import Array
from segeval_dist.kernels.runs import Runs, lengths
from segeval_dist.kernels.strata import combine


class Patterns(NamedTuple):
    experts: list[str]  # who labelled something in the block
    runs: Runs  # whose codes are rows of the tables
    values: Array  # patterns × experts, as in a palette
    grades: Array  # the same; 0 where there is no label
    pixels: Array

    @classmethod
    def of(cls, block: Block) -> Patterns | None:
        drawn = {name: labels for name, labels in block.labels_among_experts.items() if not labels.is_blank}
        if not drawn:
            return None
        runs, table = None, np.empty((1, 0), np.int64)
        for name, labels in drawn.items():
            own, label, grade = combine(labels.runs, block.layers[LayerKey(Role.GRADES, name)].runs)
            said = np.column_stack([labels.palette[label], grade * (label > 0)])
            if runs is None:
                runs, table = own, said
            else:
                runs, earlier, later = combine(runs, own)
                table = np.hstack([table[earlier], said[later]])
        assert runs is not None
        pixels = np.bincount(runs.codes, lengths(runs), len(table)).astype(np.int64)
        return cls(list(drawn), runs, table[:, ::2], table[:, 1::2], pixels)

    @property
    def labelled(self) -> Array:
        return np.asarray(self.values != NONE)
