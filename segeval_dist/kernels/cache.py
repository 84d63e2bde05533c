"""Compiled kernels on disk.

Numba's own cache looks only at a kernel's own file, though kernels include each other. It also numbers its files in an
index, which two processes can write at once. Here each file's name is the digest of all that its content depends on.
"""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from segeval_dist.whole_files import checked_body, with_checksum, write_whole

# The kernels of other versions are removed once they are this old.
KEPT_SECONDS = 30 * 86400
# The files outside this package whose constants or types are compiled into kernels.
USED_BY_KERNELS = ("values.py", "window.py")
# platformdirs raises RuntimeError for a user who has no home folder.
_NO_FOLDER = (OSError, RuntimeError)


def _version() -> str:
    """Of the kernels' source, and of what compiles it."""
    package = Path(__file__).parents[1]
    files = [*sorted((package / "kernels").glob("*.py")), *(package / name for name in USED_BY_KERNELS)]
    tools = [sys.version, numba.__version__, llvmlite.__version__, np.__version__]
    settings = [os.environ.get(name) for name in ("NUMBA_BOUNDSCHECK", "NUMBA_OPT")]
    return hashlib.sha256(repr([tools, settings, [file.read_bytes() for file in files]]).encode()).hexdigest()[:24]


# It is taken on import, since a worker outlives an upgrade of its files.
VERSION = _version()


class KernelCache(NullCache):
    """Where it cannot be read or written, the kernel is simply compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = (path := self._path(sig, target_context.codegen())).read_bytes()
        except _NO_FOLDER:
            return None
        if (body := checked_body(f"{VERSION}/{path.name}", content)) is None:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(body))

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Such code holds addresses of this process.
        if cres.library.has_dynamic_globals:
            return
        body = dumps(cres._reduce())
        with suppress(*_NO_FOLDER):
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, with_checksum(f"{VERSION}/{path.name}", body))
            _remove_old_versions(path.parent)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # The magic tuple names the processor and its features.
        key = hashlib.sha256(repr([_types_text(signature), codegen.magic_tuple()]).encode()).hexdigest()[:32]
        root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("segeval")
        return Path(root, f"kernels-{VERSION}", f"{self._name}-{key}")


def _types_text(signature: Any) -> list[str]:
    """Numba's name for a named tuple leaves out its module, but no two that kernels take share a name."""
    return [kind.name for kind in getattr(signature, "args", signature)]


@cache
def _remove_old_versions(current: Path) -> None:
    for folder in current.parent.glob(f"kernels-{'[0-9a-f]' * len(VERSION)}"):
        if folder != current and time.time() - folder.stat().st_mtime > KEPT_SECONDS:
            for file in folder.iterdir():
                file.unlink()
            folder.rmdir()
