"""Score seabed classifications against uncertain expert labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from segeval_dist.errors import GateFailed, InputError, RunError, SegevalError
from segeval_dist.version import __version__

if TYPE_CHECKING:
    from segeval_dist.campaign import Campaign
    from segeval_dist.direct import score
    from segeval_dist.evaluation import evaluate
    from segeval_dist.result import Result

__all__ = [
    "Campaign",
    "GateFailed",
    "InputError",
    "Result",
    "RunError",
    "SegevalError",
    "__version__",
    "evaluate",
    "score",
]

_HOMES = {"Campaign": "campaign", "Result": "result", "evaluate": "evaluation", "score": "direct"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `segeval --help` does not wait for Dask and Numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
