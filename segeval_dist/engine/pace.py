"""How many reads a cluster is given ahead."""

from collections import deque

# An adaptive Dask cluster asks for the workers that would do its waiting tasks in 5 s. So with this much work waiting
# it triples, until the job runs out or the client cannot keep up.
SECONDS_AHEAD = 15
MOST_READS = 10_000
_MEASURED_SECONDS = 5


class Pace:
    def __init__(self) -> None:
        self._ends: deque[float] = deque()

    def note_end(self, now: float) -> None:
        self._ends.append(now)
        while self._ends[0] < now - _MEASURED_SECONDS:
            self._ends.popleft()

    @property
    def reads_ahead(self) -> int:
        """Those that the cluster would do in `SECONDS_AHEAD`, going by the last few seconds."""
        if not self._ends:
            return 0
        # At least a second, or the first few ends would make any rate.
        seconds = max(self._ends[-1] - self._ends[0], 1)
        return min(int((len(self._ends) - 1) / seconds * SECONDS_AHEAD), MOST_READS)
