"""What the reader of a format is asked to open."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from segeval_dist.campaign import LayerSpec
from segeval_dist.layers.stores.store import Span, Store, Stored


@dataclass(frozen=True)
class Request:
    store: Store  # the folder that holds it
    key: str
    found: Stored | None  # None for a folder, such as a Zarr store
    spec: LayerSpec
    # False for the sonar, which may have several bands and may be compressed with loss.
    wants_labels: bool

    @property
    def name(self) -> str:
        """What messages call it."""
        return f"{self.store.root}/{self.key}"

    @cached_property
    def ending(self) -> str:
        return PurePosixPath(self.key).suffix.lower()

    @property
    def file(self) -> Stored:
        assert self.found is not None
        return self.found

    @property
    def array_spec(self) -> LayerSpec:
        return for_array(self.spec, self.wants_labels)

    def first_bytes(self, count: int) -> bytes:
        return self.store.read([Span(self.file, 0, min(count, self.file.size))])[0] if self.file.size else b""


def for_array(spec: LayerSpec, wants_labels: bool) -> LayerSpec:
    """The sonar may have an axis of bands, as scores do."""
    return spec if wants_labels else spec.model_copy(update={"scores": True})
