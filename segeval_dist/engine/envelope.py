"""A task as it is sent to a worker in another process, which may have other code."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle

from segeval_dist.engine.checkpoints import CODE_VERSION
from segeval_dist.version import __version__


def sealed(function: Callable[..., Any]) -> Callable[..., Any]:
    """It raises ImportError, with the name of this package, on a worker whose code is not this process's."""

    # A local function travels whole, so it runs where this package is another, or missing.
    def open_task(version: str, code: str, content: bytes, *parts: Any) -> Any:
        import pickle
        import socket

        from distributed import get_worker

        found = "no segeval"
        try:
            from segeval_dist.version import __version__ as own_version

            found = f"segeval {own_version}{' from other source files' * (own_version == version)}"
            from segeval_dist.engine.checkpoints import CODE_VERSION as own_code
        except ImportError:
            own_code = ""
        if own_code != code:
            worker = get_worker()
            raise ImportError(
                f"The Dask worker '{worker.name}' ({worker.address}, on {socket.gethostname()}) has {found}, but this "
                f"is segeval {version}. Install the same on both, and restart the worker.",
                name="segeval_dist",
            )
        return pickle.loads(content)(*parts)

    return partial(open_task, __version__, CODE_VERSION, cloudpickle.dumps(function))
