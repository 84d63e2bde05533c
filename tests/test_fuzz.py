"""Whatever is done to a file, reading it gives a result or one of our own errors."""

import json
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from segeval_dist import Campaign, InputError
from segeval_dist.cli.options import duration
from segeval_dist.engine.local import Inline
from segeval_dist.engine.plan import make_plan
from segeval_dist.engine.steps import tally_images
from segeval_dist.lab.audit.rankings import read_rankings
from tests.support.formats import attribute_table, geotiff, table, with_side_file
from tests.support.helpers import halves, write_zarr

WORDS = [
    *"{}[]:,;-'\"#&*!|>?%\\\t\n\r\0 .é²\u0661\ud800",
    *("null", "true", "0", "-1", "1e999", "nan", "inf", "0.5", "1/0", "9" * 20, "9" * 5000, "#fff", "{image}"),
    *("<<", "!!int", "!!binary", "!!set", "!!timestamp", "[]", "{}", "''", "[1, 2]", "{a: b}", "? [a] : b", "\\ud800"),
]
ODD_JSON = [None, True, 0, -1, 3, 2**70, 0.5, "", "x", "NaN", [], [0], [1, 1, 1], [-1, 2], [[]], {}, {"name": "x"}]

CAMPAIGN = """
name: bay
classes: {1: rock, 2: sand}
grades: {sure: 2/3, unsure: 0.25}
tile: 4
measures: [confusion, distance]
tolerance: 1.5
value_range: [0, 9]
sensitivity: {tiles: [8], grades: {flat: [1, 1]}}
gates: {accuracy: {min: 0.5, max_drop: 0.1}}
images:
  line:
    predictions:
      m: &map {path: map.npy, nodata: [0], offset: [0, 0], classes: {1: rock, 2: sand, '#ff0000': rock}}
      n: *map
    experts:
      a: {path: map.npy, grades: map.npy, default_grade: sure}
"""
POINTS = 'a title\nx;y;class\n1,5;2,5;rock\n"3,25";4;sand\n# note\n6;7;rock\n'
ANGLES = "Longitude (°W),lat,class\n0°1'3\",47 50.5 N,rock\n00001.50 W,N47:50:30,sand\n"
RANKINGS = "image,model,application,people\nline,m,1,2.5\nline,n,2,1\n"
WORLD = "1\n0\n0\n-1\n0.5\n7.5\n"

seeds = st.integers(0, 2**32)


def mangled_text(content, rng):
    tokens = re.findall(r"\w+|\W", content.decode())
    for at in rng.integers(len(tokens), size=rng.integers(1, 3)):
        word = WORDS[rng.integers(len(WORDS))]
        tokens[at] = (word, "", f"{word} {tokens[at]}", tokens[rng.integers(len(tokens))])[rng.integers(4)]
    return "".join(tokens).encode(errors="surrogatepass")


def mangled_bytes(content, rng):
    content = bytearray(content)
    for at in rng.integers(len(content), size=rng.integers(1, 4)):
        content[at] = rng.choice([0, 1, 127, 255, rng.integers(256)])
    return content[: rng.integers(len(content))] if rng.random() < 0.2 else content


def mangled_json(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return ODD_JSON[rng.integers(len(ODD_JSON))]
    key = list(value if isinstance(value, dict) else range(len(value)))[rng.integers(len(value))]
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mangled_json(value[key], rng)
    return value


def tally(campaign):
    tally_images(Inline(), make_plan(campaign))


def against(prediction, expert):
    images = {"line": {"predictions": {"m": prediction}, "experts": {"a": expert}}}
    tally(Campaign(classes={1: "rock", 2: "sand"}, measures="confusion", images=images))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    np.save(folder / "map.npy", pixels := halves(4, (8, 8)))
    np.save(folder / "other.npy", pixels)
    for name in ("map.png", "placed.png"):
        Image.fromarray(pixels).save(folder / name)
    write_zarr(
        folder / "2.zarr", pixels, (4, 4), zarr_format=2, attributes={"nodata": 0, "_ARRAY_DIMENSIONS": ["y", "x"]}
    )
    write_zarr(folder / "3.zarr", pixels, (4, 4), shards=(8, 8), attributes={"transform": [1, 0, 0, 0, -1, 8]})
    write_zarr(folder / "blosc.zarr", pixels, (8, 8), zarr_format=2, compressors={"id": "blosc"})
    declared = {"flag_values": [1, 2], "flag_meanings": "rock sand", "scale_factor": 1, "valid_range": [0, 9]}
    declared |= {"spatial:transform": [0.01, 0, -0.04, 0, -0.01, 47.88], "spatial:shape": [8, 8]}
    write_zarr(folder / "geo.zarr", pixels, (8, 8), attributes=declared | {"proj:code": "EPSG:4326"})
    shutil.make_archive(folder / "zipped.zarr", "zip", folder / "3.zarr")
    np.savez_compressed(folder / "map.npz", labels=pixels)
    table(folder / "points.xlsx", x=[1.5, 6.5], y=[2.5, 7.5], kind=["rock", "sand"])
    with_side_file(geotiff(folder / "named.tif", pixels), attribute_table(Value=[1, 2], Name=["rock", "sand"]))
    texts = {"campaign.yaml": CAMPAIGN, "points.csv": POINTS, "rankings.csv": RANKINGS, "placed.pgw": WORLD}
    texts["angles.csv"] = ANGLES
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def as_json(content, rng):
    return json.dumps(mangled_json(json.loads(content), rng)).encode()


def layer(name):
    return lambda folder: against(folder / name, folder / "map.npy")


READERS = {
    "campaign.yaml": (mangled_text, lambda folder: tally(Campaign.load(folder / "campaign.yaml"))),
    "points.csv": (
        mangled_text,
        lambda folder: against(folder / "map.npy", {"path": folder / "points.csv", "crs": "pixels"}),
    ),
    "angles.csv": (
        mangled_text,
        lambda folder: against(folder / "geo.zarr", {"path": folder / "angles.csv", "crs": "EPSG:4326"}),
    ),
    "points.xlsx": (
        mangled_bytes,
        lambda folder: against(folder / "map.npy", {"path": folder / "points.xlsx", "crs": "pixels"}),
    ),
    "named.tif.aux.xml": (mangled_text, layer("named.tif")),
    "map.npz": (mangled_bytes, layer("map.npz")),
    "zipped.zarr.zip": (mangled_bytes, layer("zipped.zarr.zip")),
    "geo.zarr/zarr.json": (as_json, layer("geo.zarr")),
    "rankings.csv": (mangled_text, lambda folder: read_rankings(folder / "rankings.csv", ["line"], ["m", "n"])),
    "placed.pgw": (mangled_text, layer("placed.png")),
    "map.png": (mangled_bytes, layer("map.png")),
    "other.npy": (mangled_bytes, layer("other.npy")),
    "2.zarr/.zarray": (as_json, layer("2.zarr")),
    "2.zarr/.zattrs": (as_json, layer("2.zarr")),
    "2.zarr/0.0": (mangled_bytes, layer("2.zarr")),
    "3.zarr/zarr.json": (as_json, layer("3.zarr")),
    "3.zarr/c/0/0": (mangled_bytes, layer("3.zarr")),
    "blosc.zarr/0.0": (mangled_bytes, layer("blosc.zarr")),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_a_mangled_file(folder, name):
    (mangle, read), whole = READERS[name], (folder / name).read_bytes()
    read(folder)

    @given(seed=seeds)
    def check(seed):
        (folder / name).write_bytes(mangle(whole, np.random.default_rng(seed)))
        with suppress(InputError):
            read(folder)

    try:
        check()
    finally:
        (folder / name).write_bytes(whole)


@given(seed=seeds)
def test_a_mangled_duration(seed):
    with suppress(InputError):
        assert (
            duration(mangled_text(b"90 m", np.random.default_rng(seed)).decode(errors="replace")).total_seconds() >= 0
        )
