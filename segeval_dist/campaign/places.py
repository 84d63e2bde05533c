"""Where a campaign's paths lead."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from segeval_dist.errors import redacted


class Access(NamedTuple):
    """How an S3 store is reached. It holds no secret, so it may go to workers and into the history."""

    endpoint: str | None = None
    profile: str | None = None
    region: str | None = None
    anonymous: bool = False
    requester_pays: bool = False


@dataclass(frozen=True)
class Places:
    folder: Path  # where relative paths start
    stores: Mapping[str, Access] = field(default_factory=dict)  # by bucket, or folder in one
    for_reuse: bool = False  # whether what is read from them will be kept in checkpoints

    def access_to(self, path: str) -> Access:
        holders = [prefix for prefix in self.stores if f"{path}/".startswith(f"{prefix}/")]
        return self.stores[max(holders, key=len)] if holders else Access()

    def real(self, path: str) -> str:
        """A name for a file that is the same for every spelling of its path, and for every link to it."""
        if "://" in path:
            return path.rstrip("/")
        return os.path.realpath(self.local(path))

    def local(self, path: str) -> Path:
        """Where a path leads on disk. Backslashes count as slashes, so that a campaign from Windows works anywhere."""
        return self.folder / os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111  (Path's fails on "~name")


def without_credentials(address: str) -> str:
    if redacted(address) != address:
        raise ValueError(
            "an address must not hold a key or a signature. Put keys in an AWS profile or the AWS variables"
        )
    return address
