"""Past each stated limit comes a clear refusal, in little memory and time."""

import gzip
import json
import socket
import subprocess
import sys
import zlib

import httpx
import numcodecs
import numpy as np
import pytest
import rasterio
import zarr

from segeval_dist import InputError
from segeval_dist.blocks import segments
from tests.support.helpers import halves, write_zarr
from tests.support.servers import serving

# Each campaign is evaluated in one process, which may take this much more memory and processor time than its imports.
CAPPED = """if True:
    import json, resource, sys, psutil, rasterio, zarr
    from segeval_dist import InputError, evaluate
    evaluate(sys.argv[1])
    for limit, used, more in (
        (resource.RLIMIT_AS, psutil.Process().memory_info().vms, 600 << 20),
        (resource.RLIMIT_CPU, int(sum(psutil.Process().cpu_times())), 30),
    ):
        resource.setrlimit(limit, (used + more,) * 2)
    for path in sys.argv[2:]:
        try:
            evaluate(path, block=1 if "blocks" in path else None)
        except InputError as error:
            print(json.dumps(str(error)))
"""


def scoring(layer, settings="classes: {1: a, 2: b}"):
    return f"{settings}\nimages: {{i: {{predictions: {{m: {layer}}}, experts: {{e: {layer}}}}}}}"


def empty_zarr(path, side, chunk):
    zarr.create_array(path, shape=(side, side), chunks=(chunk, chunk), dtype="u1")
    return path


def bomb(path, codec, content):
    """A chunk of 100 × 100 whose few bytes decode to far more."""
    write_zarr(path, halves(50), (100, 100), zarr_format=2, compressors=codec)
    (path / "0.0").write_bytes(content)
    return path


def test_refusals_under_a_cap(tmp_path):
    tiles = {"tiled": True, "blockxsize": 49152, "blockysize": 49152, "compress": "zstd", "sparse_ok": True}
    rasterio.open(tmp_path / "tile.tif", "w", "GTiff", 50000, 50000, 1, dtype="uint8", bigtiff="yes", **tiles).close()
    with (tmp_path / "long.yaml").open("wb") as file:
        file.truncate(1 << 40)
    np.save(tmp_path / "ids.npy", np.arange(1600).reshape(40, 40))
    good, zeros = write_zarr(tmp_path / "good.zarr", halves(50)), bytes(1 << 26)
    zstd = numcodecs.Zstd()
    huge = bomb(tmp_path / "huge.zarr", zstd, b"")
    with (huge / "0.0").open("wb") as file:
        file.truncate(1 << 40)
    aliases = "".join(f"k{at + 1}: &k{at + 1} [{f'*k{at}, ' * 9}*k{at}]\n" for at in range(12))
    texts = {
        "nested more than 32 deep": "images:\n" + "- " * 10**6,
        "over 2,000,000 keys and values": "k0: &k0 x\n" + aliases,
        "with its aliases": "images: &loop {a: *loop}",
        "at most 1000 entries": scoring(good, f"classes: {dict.fromkeys(range(1001), 'a')}"),
        "more than 1000 different values": scoring("ids.npy", ""),
        "at most 100 entries": scoring(good, f"grades: {dict.fromkeys(range(101), 1)}"),
        "the most is 4096": scoring(good, "tile: 1000000000"),
        "limits of 2^25 a side": scoring(empty_zarr(tmp_path / "wide.zarr", 1 << 30, 2048)),
        "9.3 GiB once decoded": scoring(empty_zarr(tmp_path / "chunk.zarr", 10**5, 10**5)),
        "2.2 GiB once decoded": scoring("tile.tif"),
        "1,099,511,627,776 bytes": scoring(huge),
        "holds 67108864 bytes": scoring(bomb(tmp_path / "zstd.zarr", zstd, zstd.encode(zeros) * 30)),
        "torn or damaged": scoring(bomb(tmp_path / "frames.zarr", zstd, zstd.encode(b"0") + zstd.encode(zeros) * 30)),
        "holds 10001 bytes": scoring(bomb(tmp_path / "gzip.zarr", numcodecs.GZip(), gzip.compress(zeros) * 2)),
        "does not end": scoring(bomb(tmp_path / "zlib.zarr", numcodecs.Zlib(), zlib.compress(zeros))),
        "Raise --block": scoring(empty_zarr(tmp_path / "empty.zarr", 10**6, 2048)),
    }
    paths = {"over 64 MiB": tmp_path / "long.yaml"}
    for at, (message, text) in enumerate([("", scoring(good)), *texts.items()]):
        paths[message] = tmp_path / f"{'blocks' if 'block' in message else at}.yaml"
        paths[message].write_text(text)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, paths.pop(""), *paths.values()], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for expected, line in zip(paths, done.stdout.splitlines(), strict=True):
        assert expected in json.loads(line)


@pytest.mark.parametrize("family", ["partition", "homogeneity"])
@pytest.mark.parametrize(("block", "message"), [(None, "more than 1,000 regions,"), (32, "200 regions in under a")])
def test_too_many_regions(score, monkeypatch, family, block, message):
    monkeypatch.setattr(segments, "MOST_PIECES", 1000)
    ids = np.arange(128**2).reshape(128, 128)
    image = {"predictions": {"m": ids}, "experts": {"e": ids // 4096}, "sonar": ids / 2}
    with pytest.raises(InputError, match=message):
        score(images={"i": image}, measures=family, block=block)


def test_large_requests(own_home):
    with serving() as address:
        assert httpx.request("GET", f"{address}/api/campaigns", content=b"x" * 100).status_code == 413
        assert httpx.get(f"{address}/health", headers={"note": "x" * 70_000}).status_code in (400, 431)
        with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as link, pytest.raises(OSError):
            link.sendall(b"GET /" + b"x" * (64 << 20))
        assert httpx.get(f"{address}/health").status_code == 200
