"""The libraries that a plain install lacks."""

from importlib.util import find_spec

from segeval_dist.errors import InputError

_MODULES = {"lab": ("sklearn",), "cnn": ("huggingface_hub", "safetensors")}


def require(extra: str, purpose: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(f"{purpose} needs the `{extra}` extra. In a clone of segeval, run: pip install '.[{extra}]'")
