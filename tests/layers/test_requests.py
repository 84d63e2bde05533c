"""What is asked of an S3 server, as seen by a proxy before it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr

from segeval_dist import Campaign, evaluate
from segeval_dist.layers.stores import s3
from tests.support.helpers import write_zarr
from tests.support.servers import gateway


@pytest.fixture
def requests_for(bucket, s3_server, tmp_path):
    """Scores a model against itself, where an expert on the disk has labels. Gives each chunk request's bytes."""

    def run(pixels, labelled, wait=lambda: None, dense=False, **layout):
        model = bucket.upload(write_zarr(tmp_path / "model.zarr", pixels, **layout))
        drawn = pixels * labelled
        expert = {"path": drawn if dense else write_zarr(tmp_path / "expert.zarr", drawn, (64, 64)), "nodata": 0}
        served = []

        def note(path, size):
            if "model.zarr/c/" in path:
                served.append((path.partition("model.zarr/")[2], size))

        with gateway(s3_server, lambda path: "model.zarr/c/" in path and wait(), note) as url:
            campaign = Campaign(
                classes={1: "a", 2: "b", 3: "c"},
                images={"i": {"predictions": {"m": model}, "experts": {"e": expert}}},
                stores={f"s3://{bucket.name}": {"endpoint": url}},
                measures="confusion",
                tile=1,
            )
            assert evaluate(campaign, block=32).to_dict()["models"]["m"]["scores"]["accuracy"] == 1
        return served

    return run


def noise(side):
    return np.random.default_rng(0).integers(1, 4, (side, side), np.uint8)


def test_an_absent_chunk_costs_no_request_and_a_stored_one_costs_one(requests_for):
    pixels = noise(256)
    pixels[64:] = 0
    assert sorted(key for key, _ in requests_for(pixels, True, chunks=(64, 64))) == [f"c/0/{at}" for at in range(4)]


def test_a_shard_is_read_by_range(requests_for, tmp_path):
    labelled = np.zeros((512, 512), bool)
    labelled[64:128, 64:128] = True
    served = requests_for(noise(512), labelled, chunks=(64, 64), shards=(512, 512))
    assert 0 < sum(size for _, size in served) < Path(tmp_path, "model.zarr/c/0/0").stat().st_size / 10


def test_a_model_is_not_requested_where_a_dense_layer_is_blank(requests_for):
    labelled = np.zeros((256, 256), bool)
    labelled[:9, :9] = True
    assert [key for key, _ in requests_for(noise(256), labelled, dense=True, chunks=(64, 64))] == ["c/0/0"]


def test_more_sharded_coordinates_than_threads_to_wait_for_them(bucket, tmp_path, monkeypatch):
    group = zarr.open_group(tmp_path / "map.zarr", mode="w")
    group.create_array("label", data=noise(64), chunks=(32, 32), shards=(64, 64), dimension_names=["y", "x"])
    for axis in "yx":
        group.create_array(axis, data=np.arange(64) + 0.5, chunks=(32,), shards=(64,), dimension_names=[axis])
    path = bucket.upload(tmp_path / "map.zarr")
    image = {"predictions": {"m": path}, "experts": {"e": path}}
    with ThreadPoolExecutor(1) as one:
        monkeypatch.setattr(s3, "_waiters", lambda: one)
        result = evaluate(Campaign(classes={1: "a", 2: "b", 3: "c"}, images={"i": image})).to_dict()
    assert result["models"]["m"]["scores"]["accuracy"] == 1


def test_the_chunks_of_a_patch_are_requested_together(requests_for):
    """None is answered until all four have been asked for."""
    together = threading.Barrier(4, timeout=20)
    assert len(requests_for(noise(64), True, lambda: together.wait() and None, chunks=(32, 32))) == 4
    assert not together.broken
