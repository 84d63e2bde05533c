"""Numba loops over plain arrays. They release the GIL, and a runner supplies the threads."""

import numpy as np

# glibc hands freed memory back to the system, to be faulted in again for the next block, until it has seen a
# larger piece freed. This one is never touched, and is about the largest that counts.
np.empty(30 << 20, np.uint8)
