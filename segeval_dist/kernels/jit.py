"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from segeval_dist.kernels.cache import KernelCache

Array = NDArray[Any]

# Casts for use in kernels. An unsigned index spares Numba's test for a negative one, and a cast constant
# keeps it from compiling the callee once more for that very value.
i64, u64, u32 = (cast(Callable[[Any], int], kind) for kind in (np.int64, np.uint64, np.uint32))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    # NumPy's error model drops the test for zero before each division.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For a helper of a hot loop."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def reordering[Function: Callable[..., Any]](function: Function) -> Function:
    """For a sum that may be added up in any order, and so in vectors."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, error_model="numpy")(function))
