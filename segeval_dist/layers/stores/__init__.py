"""Folders of files, local or on S3."""

import os
from pathlib import Path

from segeval_dist.campaign.places import Places
from segeval_dist.errors import InputError
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.s3 import S3Store
from segeval_dist.layers.stores.store import Store


def store_at(path: str, places: Places) -> Store:
    """The store whose root is a path as users write it."""
    if path.startswith("s3://"):
        return S3Store(path.rstrip("/"), places.access_to(path))
    if "://" in path:
        raise InputError(
            f"{path.partition('://')[0]}:// is not a kind of path that can be read. Use a local one or s3://."
        )
    absolute = places.local(path)
    # ".." is dropped only where no link makes it lead elsewhere.
    if ".." in absolute.parts and (tidy := Path(os.path.normpath(absolute))).resolve() == absolute.resolve():
        absolute = tidy
    return LocalStore(absolute.as_posix(), places.for_reuse)
