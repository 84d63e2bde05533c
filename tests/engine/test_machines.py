"""Containers, clusters that grow, and what can be simulated of Windows."""

import ntpath
import os
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster

from segeval_dist import Campaign, evaluate
from segeval_dist.engine import cluster, local
from segeval_dist.engine.machine import Machine, within_limits
from segeval_dist.engine.runners import open_runner, run_each
from segeval_dist.layers.stores import local as local_store
from segeval_dist.layers.stores import stamps
from segeval_dist.layers.stores.local import LocalStore
from tests.support.helpers import halves, write_lines

GIB = 1 << 30


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, (64, 256 * GIB)),
        ("0::/", {"memory.max": 2 * GIB, "memory.low": 1, "cpu.max": "150000 100000"}, (2, 2 * GIB)),
        ("0::/job/step", {"job/memory.max": 8 * GIB, "job/step/memory.max": "max"}, (64, 8 * GIB)),
        (
            "4:memory:/docker/a\n1:cpu,cpuacct:/docker/a",
            {
                "memory/memory.limit_in_bytes": GIB,
                "cpu,cpuacct/cpu.cfs_quota_us": 400000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            (4, GIB),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, (64, 256 * GIB)),
    ],
)
def test_the_limits_of_control_groups_hold(tmp_path, groups, files, expected):
    for name, text in ({"../../../proc/self/cgroup": groups} | files).items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert within_limits(Machine(64, 256 * GIB), tmp_path) == expected


@pytest.mark.parametrize("values", [10**9, None], ids=["threads", "dask"])
def test_a_local_run_fits_its_container(monkeypatch, values):
    for module in (local, cluster):
        monkeypatch.setattr(module, "this_machine", lambda: Machine(64, GIB))
    with open_runner(values, None, None) as runner:
        assert runner.threads == 4 and runner.threads * runner.thread_bytes < GIB
    labels = halves(50, (3000, 3000))
    result = evaluate(Campaign(images={"line": {"predictions": {"m": labels}, "experts": {"e": labels}}})).to_dict()
    assert np.prod(result["run"]["inputs"]["line"]["block"]) <= 1100**2


def nap():
    time.sleep(0.1)


def test_an_adaptive_cluster_grows():
    places = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    options = {"processes": False, "protocol": "tcp", "memory_limit": 0, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, threads_per_worker=1, **places, **options) as growing:
        growing.adapt(minimum=0, maximum=4, interval="200ms")
        with Client(growing, set_as_default=False) as client, cluster.connect(None, client) as runner:
            for _ in run_each(runner, [nap] * 400):
                if len(growing.workers) > 2:
                    break
            assert len(growing.workers) > 2
            assert sum(len(worker.data) for worker in growing.workers.values()) < 50


@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["a disk", "a folder in memory"])
def test_a_file_that_is_rewritten_through_a_memory_map_is_read_again(run, tmp_path, place):
    if place and not os.access(place, os.W_OK):
        pytest.skip("this system has no folder in memory")
    with tempfile.TemporaryDirectory(dir=place or tmp_path) as folder:
        campaign = write_lines(Path(folder), {"north": 0})
        mapped, found = np.load(Path(folder, "north-cnn.npy"), mmap_mode="r+"), []
        for wrong in (10, 20, None):
            if wrong:
                mapped[:] = halves(50 + wrong, mapped.shape)
            result = run(campaign)
            found.append((result["models"]["cnn"]["scores"]["accuracy"], result["run"]["blocks_reused"]))
    assert found == [(0.9, 0), (0.8, 0), (0.8, 1)]


def test_a_file_at_the_root_of_a_windows_drive_has_its_key(monkeypatch):
    monkeypatch.setattr(local_store, "os", SimpleNamespace(path=ntpath, sep="\\"))
    monkeypatch.setattr(os, "getcwd", lambda: "E:\\work")
    store, name = LocalStore("E:/cnn.tif").split()
    assert store.key_of("E:/cnn.tif") == name == "cnn.tif"
    assert LocalStore("E:/maps").key_of("E:\\maps\\tiles\\a.tif") == "tiles/a.tif"
    assert LocalStore("E:/maps").key_of("D:\\tiles\\a.tif") == ""


def test_on_windows_a_stamp_follows_the_last_write_and_not_the_files_making(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    made, now = 10**18, time.time_ns()

    def stamp(written):
        return stamps.stamp_of("c/0/0", SimpleNamespace(st_ctime_ns=made, st_mtime_ns=written, st_ino=7), True)

    assert stamp(made + 1) == stamp(made + 1) != stamp(made + 2)
    # A stick or an old share keeps whole seconds.
    assert stamp(now - now % 10**9) != stamp(now - now % 10**9)


def test_a_listing_does_not_rely_on_what_a_folder_says_of_its_files(tmp_path, monkeypatch):
    """On Windows that has no inode, and may be out of date."""
    (tmp_path / "0.0").write_text("chunk")
    store, scandir = LocalStore(str(tmp_path)), os.scandir

    class Entries(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    def without_status(folder):
        return Entries(SimpleNamespace(name=e.name, path=e.path, is_dir=e.is_dir) for e in scandir(folder))

    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", without_status)
        assert store.listing() == [store.find("0.0")]
