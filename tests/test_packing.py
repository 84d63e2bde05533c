import pickle
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pytest

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.engine.checkpoints import records
from segeval_dist.packing import digest, pack, unpack
from segeval_dist.window import Window


def test_values_come_back_with_their_types():
    value = {
        LayerKey(Role.MODEL, "é"): [Fraction(2**80, 3), frozenset([Window(0, 1, 2, 3)]), (), [], None, -(2**70)],
        (1, "a"): Counter({-5: 2}),
    }
    assert repr(unpack(pack(value), records())) == repr(value)


@pytest.mark.parametrize(
    "array", [np.arange(12).reshape(3, 4).T, np.empty((0, 5), ">u2"), np.broadcast_to(1.5, (2, 3))]
)
def test_arrays_come_back_writable(array):
    found = unpack(pack(array), {})
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable


def test_only_listed_types_are_made():
    @dataclass
    class Popen:
        args: str

    with pytest.raises(KeyError):
        unpack(pack(Popen("true")), records())
    with pytest.raises(ValueError, match="extra data"):
        unpack(pickle.dumps(Window(0, 0, 1, 1)), records())
    with pytest.raises(TypeError):
        pack(np.array([print]))


def test_digests_tell_values_apart_but_not_what_is_no_part_of_them():
    @dataclass
    class Layer:
        value: object
        note: str = field(compare=False)

    values = [1, 1.0, True, "1", (1,), [1], np.ones(1, "u1"), np.ones(1, "i1"), np.ones((1, 1), "u1")]
    assert len({digest(Layer(value, "")) for value in values}) == len(values)
    assert digest(Layer(1, "a")) == digest(Layer(1, "b"))
