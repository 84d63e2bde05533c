import json
import shutil
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs

from segeval_dist import Campaign, InputError, RunError
from segeval_dist.campaign import LayerSpec, Places
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.regions import tally_patch
from segeval_dist.layers.opener import Opener
from segeval_dist.layers.rasters.zarr_chunks import Chunks
from segeval_dist.window import Window
from tests.support.helpers import halves, patches, write_zarr

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

LAYOUTS = {
    "zstd": {},
    "raw": {"compressors": None},
    "gzip": {"compressors": codecs.GzipCodec()},
    "blosc": {"compressors": codecs.BloscCodec(shuffle="bitshuffle")},
    "checksum": {"compressors": [codecs.ZstdCodec(), codecs.Crc32cCodec()]},
    "transposed, big-endian": {
        "filters": codecs.TransposeCodec(order=(1, 0)),
        "serializer": codecs.BytesCodec(endian="big"),
    },
    "dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "v2 keys": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "sharded": {"shards": (32, 48)},
    "sharded, index first": {"shards": {"shape": (32, 48), "index_location": "start"}},
    "other codec": {"compressors": {"name": "numcodecs.bz2", "configuration": {}}},
    "v2": {"zarr_format": 2},
    "v2 blosc, by column": {"zarr_format": 2, "compressors": numcodecs.Blosc(), "order": "F"},
    "v2 raw": {"zarr_format": 2, "compressors": None},
    "v2 filter, nested": {
        "zarr_format": 2,
        "filters": [numcodecs.Delta("i2")],
        "compressors": numcodecs.Zlib(),
        "chunk_key_encoding": {"name": "v2", "separator": "/"},
    },
}


def open_raster(path):
    return Opener(Places(Path())).open(LayerSpec(path=path), "the layer")


def read_all(path, size=(23, 29)):
    raster = open_raster(path)
    whole = Window.of(raster.shape)
    read = raster.reader(whole, ExitStack())
    return np.block([[read(part).values.copy() for part in row] for row in whole.split(size)])


def scene(dtype="i2"):
    pixels = patches(np.random.default_rng(0), (70, 90), 3, 6).astype(dtype)
    pixels[:40, :50] = 0
    return pixels


def chunk_files(path):
    return sorted(file for file in Path(path).rglob("*") if file.is_file() and file.name[-1].isdigit())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_what_zarr_python_reads(tmp_path, layout):
    path = write_zarr(tmp_path / "a.zarr", scene(), **LAYOUTS[layout])
    for size in [(23, 29), (16, 16), (5, 200)]:
        np.testing.assert_array_equal(read_all(path, size), zarr.open_array(path, mode="r")[:])


@pytest.mark.parametrize("layout", ["zstd", "sharded", "v2"])
def test_reads_from_s3(tmp_path, bucket, layout):
    np.testing.assert_array_equal(
        read_all(bucket.upload(write_zarr(tmp_path / "a.zarr", scene(), **LAYOUTS[layout]))), scene()
    )


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "u4", "i4", "u8", "i8"])
def test_any_integer_type_up_to_its_limits(tmp_path, score_pair, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    path = write_zarr(tmp_path / "a.zarr", np.array([[low, high, high, high - 1]], dtype), zarr_format=2)
    result = score_pair(path, path, classes={low: "low", high: "high", high - 1: "next"})
    assert result["confusion"]["pixels"] == [[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize("keep", [0, 0.6])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_torn_chunk_is_named(tmp_path, layout, keep):
    path = write_zarr(tmp_path / "a.zarr", scene(), **LAYOUTS[layout])
    file = chunk_files(path)[-1]
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * keep)])
    with pytest.raises(InputError, match="torn or damaged") as error:
        read_all(path)
    assert str(file) in str(error.value)


@pytest.mark.parametrize(("layout", "codec"), [("zstd", numcodecs.Zstd()), ("blosc", numcodecs.Blosc())])
def test_a_chunk_that_decodes_short_is_not_padded_from_the_last(tmp_path, layout, codec):
    path = write_zarr(tmp_path / "a.zarr", scene(), **LAYOUTS[layout])
    chunk_files(path)[-1].write_bytes(codec.encode(np.ones(200, "i2")))
    with pytest.raises(InputError, match="400 bytes instead of 512"):
        read_all(path, (16, 16))


def test_a_flipped_bit_is_caught_by_the_checksum(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", scene(), compressors=codecs.Crc32cCodec())
    file = chunk_files(path)[0]
    file.write_bytes(bytes([file.read_bytes()[0] ^ 1]) + file.read_bytes()[1:])
    with pytest.raises(InputError, match="checksum"):
        read_all(path)


def test_chunks_under_another_separator_are_not_read_as_empty(tmp_path):
    path = Path(write_zarr(tmp_path / "a.zarr", scene(), **LAYOUTS["v2 filter, nested"]))
    metadata = json.loads((path / ".zarray").read_text())
    (path / ".zarray").write_text(json.dumps(metadata | {"dimension_separator": "."}))
    with pytest.raises(InputError, match="separator"):
        read_all(path)


@pytest.mark.parametrize("metadata", ["", "{", "[]", '{"zarr_format": 3}'])
def test_broken_metadata(tmp_path, metadata):
    (tmp_path / "zarr.json").write_text(metadata)
    with pytest.raises(InputError, match=str(tmp_path)):
        read_all(tmp_path)


@pytest.mark.parametrize("change", ["delete", "rewrite", "move"])
def test_a_local_store_that_changes_after_it_was_listed_fails(tmp_path, change):
    path = write_zarr(tmp_path / "a.zarr", scene())
    raster = open_raster(path)
    if change == "delete":
        chunk_files(path)[0].unlink()
    elif change == "rewrite":
        zarr.open_array(path)[:] = 1
    else:
        shutil.move(path, tmp_path / "elsewhere")
    with pytest.raises(RunError, match="deleted or rewritten"):
        raster.reader(whole := Window.of(raster.shape), ExitStack())(whole)


@pytest.mark.parametrize("change", ["delete", "rewrite"])
def test_an_s3_store_that_changes_after_it_was_listed_fails(tmp_path, bucket, change):
    raster = open_raster(bucket.upload(write_zarr(tmp_path / "a.zarr", scene())))
    if change == "delete":
        bucket.client.delete_object(Bucket=bucket.name, Key="a.zarr/c/4/4")
    else:
        bucket.put("a.zarr/c/4/4", (tmp_path / "a.zarr/c/3/3").read_bytes())
    with pytest.raises(RunError, match="c/4/4 was deleted or rewritten"):
        raster.reader(whole := Window.of(raster.shape), ExitStack())(whole)


def test_wrong_s3_paths(bucket):
    for path in ("s3://no-such-bucket/a.zarr", f"s3://{bucket.name}/missing.zarr"):
        with pytest.raises(InputError, match=path):
            read_all(path)


def test_an_s3_server_that_is_down_is_a_failed_run():
    with pytest.raises(RunError, match="could not be used"):
        read_all("s3://survey/a.zarr")


@pytest.mark.parametrize(
    "chunkings",
    [[(512, 512)] * 3, [(500, 500), (1000, 250), (250, 2000)], [(4500, 4500), (64, 4500), (1500, 1500)]],
)
def test_each_chunk_is_decoded_once_for_all_models_and_experts(tmp_path, monkeypatch, chunkings):
    model, *experts = (
        write_zarr(tmp_path / f"{n}.zarr", halves(900, (4500, 4500)), chunks) for n, chunks in enumerate(chunkings)
    )
    decoded, decode = Counter(), Chunks.decode

    def counting(self, chunk, *arguments, **options):
        decoded[self.store.root, chunk] += 1
        return decode(self, chunk, *arguments, **options)

    monkeypatch.setattr(Chunks, "decode", counting)
    image = {"predictions": {"model": model}, "experts": dict(zip("ab", experts, strict=True))}
    job = make_plan(Campaign(classes={1: "a", 2: "b"}, images={"image": image})).jobs["image"]
    for row in job.window.split(job.sizes.patch):
        for patch in row:
            tally_patch(job.cut(patch), patch)
    assert set(decoded.values()) == {1}
    assert len(decoded) == sum(len(chunk_files(path)) for path in (model, *experts))
