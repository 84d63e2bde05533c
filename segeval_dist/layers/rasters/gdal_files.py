"""Opens a file with rasterio, locally or through our own S3 store, and only as it was when first opened."""

import io
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Self
from xml.etree import ElementTree

import rasterio
from affine import Affine, loadsw
from rasterio._err import CPLE_BaseError
from rasterio.abc import FileContainer
from rasterio.errors import RasterioError
from rasterio.session import DummySession

from segeval_dist.errors import InputError, SegevalError
from segeval_dist.layers.stores.copies import kept_copies
from segeval_dist.layers.stores.local import LocalStore
from segeval_dist.layers.stores.s3 import S3Store
from segeval_dist.layers.stores.store import Span, Store, Stored, StoredFile
from segeval_dist.packing import digest

READ_AHEAD_BYTES = 1 << 18
# The formats whose pixels are known to be in the files that GDAL lists.
_SELF_CONTAINED = ("GTiff", "PNG", "JPEG", "HFA", "AAIGrid", "GPKG")
# GDAL reads these straight from S3. Others may have side files of text, which rasterio cannot pass to it.
_STREAMED_ENDINGS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".vrt", ".img")
_SOURCE_ENDINGS = (".tif", ".tiff", ".png", ".jpg", ".jpeg")


class UnknownFormat(InputError):
    """No driver of GDAL's knows the file."""


@dataclass(frozen=True)
class GdalFiles:
    store: Store
    key: str
    table: str | None = None  # of a GeoPackage
    copied: tuple[Stored, ...] = ()  # the files on S3 that GDAL must be given copies of
    # The file, its side files and a VRT's sources. The first opening fills it in.
    seen: dict[str, Stored] = field(default_factory=dict, compare=False)
    listed: set[str] = field(default_factory=set, compare=False)
    sources: set[str] = field(default_factory=set, compare=False)  # the paths that a VRT reads, as `version` finds them

    @classmethod
    def of(cls, store: Store, file: Stored, table: str | None = None) -> Self:
        if not isinstance(store, S3Store):
            return cls(store, file.key, table)
        # One listing answers all of GDAL's guesses at side files.
        stem, dot, _ = file.key.partition(".")
        seen = {found.key: found for found in store.files_starting(stem + dot)}
        has_mapinfo_file = f"{posixpath.splitext(file.key)[0]}.tab".lower() in map(str.lower, seen)
        is_streamed = file.key.lower().endswith(_STREAMED_ENDINGS) and not has_mapinfo_file
        return cls(store, file.key, table, () if is_streamed else store.with_side_files(file), seen, {stem})

    @classmethod
    def alone(cls, store: Store, file: Stored) -> Self:
        """For a GeoTIFF that is known to have no side files."""
        return cls(store, file.key, seen={file.key: file}, listed={file.key.partition(".")[0]})

    @property
    def name(self) -> str:
        return f"{self.store.root}/{self.key}"

    @contextmanager
    def opened(self, for_pixels: bool = False) -> Iterator[Opened]:
        """With `for_pixels`, the dataset may lack its coordinates."""
        path, opener = self.name, None
        if self.copied:
            copies = kept_copies(self.store, self.copied)
            path = str(copies.path_of(self.key))
        elif isinstance(self.store, S3Store):
            path, opener = path.removeprefix("s3://"), _Opener(self.store, self.seen, self.listed)
        options = {"TABLE": self.table} if self.table else {}
        if for_pixels and self.key.lower().endswith((".tif", ".tiff")):
            # Looking up the CRS takes most of the time that a small tile costs.
            options["GEOREF_SOURCES"] = "PAM"
        opened = Opened(self, opener)
        with opened.guard():
            opened.dataset = rasterio.open(path, opener=opener, **options)
        with opened.dataset:
            if isinstance(self.store, LocalStore) and not self.seen:
                keys = filter(None, map(self.store.key_of, opened.dataset.files))
                self.seen.update({file.key: file for file in map(self.store.find, keys) if file})
            yield opened

    def side_file(self, ending: str) -> Stored | None:
        """One that GDAL does not read itself, and whose name is the file's own with this ending."""
        key = self.key + ending
        return self.store.find(key) if isinstance(self.store, LocalStore) else self.seen.get(key)

    def version(self, driver: str) -> str:
        """It changes whenever the pixels may have. Where no file tells that, it is new each time."""
        read = {self.key}
        if not (self._watch_vrt(self.key, read) if driver == "VRT" else driver in _SELF_CONTAINED):
            return uuid.uuid4().hex
        # A listing on S3 has also seen the files of other layers.
        stems = {posixpath.splitext(key)[0] for key in read}
        return digest(
            sorted(file for key, file in self.seen.items() if stems & set(accumulate(key.split("."), "{}.{}".format)))
        )

    def _watch_vrt(self, key: str, visited: set[str]) -> bool:
        """Add to `seen` all that a VRT reads, so that it is read only as it is now."""
        try:
            elements = list(ElementTree.fromstring(self.store.document(key) or b"").iter())
        except ElementTree.ParseError:
            return False
        sources = {
            self._source_key(key, element.text or "", element.get("relativeToVRT") == "1")
            for element in elements
            if element.tag.lower() in ("sourcefilename", "sourcedataset")
        }
        fresh = sorted(sources - visited)
        visited.update(fresh)
        self.sources.update(f"{self.store.root}/{source}" for source in fresh)
        return all([self._watch_source(source, visited) for source in fresh])  # noqa: C419  (all must be seen)

    def _watch_source(self, key: str, visited: set[str]) -> bool:
        if not self._watch(key):
            return False
        return self._watch_vrt(key, visited) if key.lower().endswith(".vrt") else key.lower().endswith(_SOURCE_ENDINGS)

    def _source_key(self, vrt: str, path: str, is_relative: bool) -> str:
        if is_relative and not posixpath.isabs(path):
            return posixpath.normpath(posixpath.join(posixpath.dirname(vrt), path))
        return self.store.key_of(path or ".") if isinstance(self.store, LocalStore) else ""

    def _watch(self, key: str) -> bool:
        if isinstance(self.store, S3Store):
            opener = _Opener(self.store, self.seen, self.listed)
            opener.isfile(posixpath.normpath(f"{self.store.root.removeprefix('s3://')}/{key}"))
            if opener.failure:
                raise opener.failure
        else:
            files = (self.store.find(key + ending) for ending in ("", ".msk", ".MSK", ".ovr", ".OVR", ".aux.xml"))
            self.seen.update({file.key: file for file in files if file})
        return key in self.seen

    def world_file(self) -> Affine | None:
        """GDAL finds one by itself, but rasterio cannot pass it text files from S3."""
        stem, _, ending = self.key.lower().rpartition(".")
        names = (f"{stem}.{ending[:1]}{ending[-1:]}w", f"{stem}.{ending}w", f"{stem}.wld")
        for file in (file for name in names for key, file in self.seen.items() if key.lower() == name):
            try:
                return loadsw(self.store.read([Span.whole(file)])[0].decode().replace(",", "."))
            except ValueError:
                raise InputError(
                    f"{self.store.root}/{file.key}: a world file needs six numbers. Export it again."
                ) from None
        return None


@dataclass
class Opened:
    files: GdalFiles
    opener: _Opener | None
    dataset: Any = None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """For each use of the dataset. A store's failure outranks whatever GDAL made of it."""
        try:
            # GDAL then asks for each side file by name, and never reads a folder of thousands.
            # Its fast PNG decoder is for files that we have checked, which a VRT's sources are not.
            is_vrt = self.files.key.lower().endswith(".vrt")
            options = {"GDAL_DISABLE_READDIR_ON_OPEN": True, "GDAL_PNG_WHOLE_IMAGE_OPTIM": not is_vrt}
            # Where AWS keys are set, rasterio would start a boto3 session each time, which takes longer than a read.
            with rasterio.Env(session=DummySession(), **options):
                yield
        except (RasterioError, CPLE_BaseError) as error:
            cause = re.sub(r"/vsiriopener_\w+/", "s3://", str(error.__cause__ or error)).rstrip(".")
            if "not recognized as" in cause and self.dataset is None:
                raise UnknownFormat(
                    f"{self.files.name}: its content is not of the format that its ending names, nor of another that "
                    "segeval reads. Export it again, as a GeoTIFF."
                ) from None
            raise InputError(
                f"{self.files.name}: it cannot be read as a raster ({cause}). If it is torn or damaged, write it again."
            ) from None
        finally:
            if self.opener and self.opener.failure:
                raise self.opener.failure
            if isinstance(self.files.store, LocalStore):
                self.files.store.confirm(*self.files.seen.values())


class _Opener(FileContainer):
    """GDAL's view of a bucket. Its own S3 client caches across runs, and takes a failed request for no file."""

    def __init__(self, store: S3Store, seen: dict[str, Stored], listed: set[str]) -> None:
        self._store, self._seen, self._listed = store, seen, listed
        self._folder = store.root.removeprefix("s3://")
        self.failure: SegevalError | None = None

    def _find(self, path: str) -> Stored | None:
        """One listing answers all of GDAL's guesses at a file's side files."""
        if not path.startswith(self._folder.partition("/")[0] + "/"):
            return None
        key = posixpath.relpath(f"/{path}", f"/{self._folder}")
        folder, name = posixpath.split(key)
        stem = name.partition(".")[0]
        if (prefix := posixpath.join(folder, stem)) not in self._listed and not self.failure:
            store = self._store.below(folder) if folder else self._store
            try:
                for file in store.starting_with(f"{stem}." if "." in name else stem, Delimiter="/"):
                    self._seen.setdefault(found := posixpath.join(folder, file.key), file._replace(key=found))
                self._listed.add(prefix)
            except SegevalError as error:
                self.failure = error
        return self._seen.get(key)

    def open(self, path: str, mode: str = "r", **_: Any) -> Any:
        if (file := self._find(path)) is None:
            raise FileNotFoundError(path)
        return io.BufferedReader(_Guarded(self._store, file, self), READ_AHEAD_BYTES)

    def isfile(self, path: str) -> bool:
        return self._find(path) is not None

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return file.size if (file := self._find(path)) else 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Guarded(StoredFile):
    """An exception cannot cross GDAL, so it waits on the other side."""

    def __init__(self, store: Store, file: Stored, opener: _Opener) -> None:
        super().__init__(store, file)
        self._opener = opener

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self._opener.failure else super().readinto(buffer)
        except SegevalError as error:
            self._opener.failure = error
            return 0
