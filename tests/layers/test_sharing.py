"""Labels that several images share count wherever they are classified, and else once."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from segeval_dist import Campaign, evaluate
from tests.support.formats import (
    NORTH_UP,
    geotiff,
    on_grid,
    outlines,
    picture,
    random_pieces,
    vector,
)
from tests.support.helpers import assert_close, halves, patches, write_campaign

CLASSES = {1: "a", 2: "b", 3: "c"}


def shared_labels(rng, folder, labels, kind):
    if kind == "raster":
        return geotiff(folder / "e.tif", labels, nodata=0)
    if kind == "polygons":
        shapes, values = outlines(labels)
        return vector(folder / "e.gpkg", shapes, c=values)
    labels *= rng.random(labels.shape) < 0.1
    points = [on_grid(shapely.Point(column + 0.5, row + 0.5)) for row, column in np.argwhere(labels)]
    return vector(folder / "e.gpkg", points, c=labels[labels > 0].tolist())


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(["raster", "polygons", "points"]))
def test_shared_labels_count_wherever_classified_and_else_once(tmp_path_factory, seed, kind):
    rng, folder, shape = np.random.default_rng(seed), tmp_path_factory.mktemp("shared"), (60, 70)
    labels = patches(rng, shape, 4, 7) - 1
    expert, placed = shared_labels(rng, folder, labels, kind), random_pieces(rng, folder / "m", shape)
    images, maps, on_a_grid = {}, {"m": placed, "n": placed * (patches(rng, shape, 2, 5) == 1)}, np.zeros(shape, bool)
    for number in range(len(placed)):
        with rasterio.open(folder / f"m/{number}.tif") as file:
            column, row = map(round, ~NORTH_UP @ (file.transform.c, file.transform.f))
            part, transform = np.s_[row : row + file.height, column : column + file.width], file.transform
        on_a_grid[part] = True
        second = geotiff(folder / f"n{number}.tif", maps["n"][number][part], transform, nodata=0)
        images[number] = {"predictions": {"m": folder / f"m/{number}.tif", "n": second}, "experts": {"e": expert}}
    is_named = kind == "raster" and rng.random() < 0.3
    campaign = Campaign(classes=CLASSES, tile=4, images=images, grid="e" if is_named else None)
    result, finer = (evaluate(campaign, block=block).to_dict()["models"] for block in (None, 12))
    assert_close(finer, result)
    for model, predicted in maps.items():
        expected = np.zeros((4, 4), int)
        np.add.at(expected, (np.broadcast_to(labels, predicted.shape)[predicted > 0], predicted[predicted > 0] - 1), 1)
        np.add.at(expected, (labels[~predicted.any(axis=0) & (on_a_grid | (kind == "raster"))], 3), 1)
        assert result[model]["confusion"]["pixels"] == expected[1:].tolist()


def two_chunks(folder, expert):
    """They overlap, and each has nodata where the other has the seabed."""
    left, right = halves(55)[:, :70].copy(), halves(55)[:, 30:].copy()
    left[:, 50:], right[:, :20] = 0, 0
    (
        geotiff(folder / "1.tif", left, nodata=0),
        geotiff(folder / "2.tif", right, NORTH_UP @ Affine.translation(30, 0), nodata=0),
    )
    images = {name: {"predictions": {"m": f"{name}.tif"}, "experts": expert} for name in "12"}
    return write_campaign(folder, classes=CLASSES, measures=["confusion", "experts"][: len(expert)], images=images)


def test_commands_that_write_campaigns_keep_shared_labels_single(tmp_path, command, score):
    campaign = two_chunks(tmp_path, {name: geotiff(tmp_path / f"{name}.tif", halves(50)) for name in "ef"})
    expected = [[5000, 0, 0, 0], [500, 4500, 0, 0]]
    assert score(campaign)["models"]["m"]["by_expert"]["e"]["confusion"]["pixels"][:2] == expected
    for name, expert in (("convert", "e"), ("consensus", "consensus")):
        assert command(name, campaign, "--out", tmp_path / name).returncode == 0
        result = score(tmp_path / name / "campaign.yaml")
        assert result["models"]["m"]["by_expert"][expert]["confusion"]["pixels"][:2] == expected


def test_a_run_reuses_nothing_that_a_neighbour_has_changed(tmp_path, run):
    campaign = two_chunks(tmp_path, {"e": geotiff(tmp_path / "e.tif", halves(50))})
    assert run(campaign)["models"]["m"]["scores"]["coverage"] == 1
    geotiff(tmp_path / "2.tif", np.zeros((100, 70), "u1"), NORTH_UP @ Affine.translation(30, 0), nodata=0)
    assert np.sum(run(campaign)["models"]["m"]["confusion"]["pixels"], axis=0).tolist() == [5000, 0, 0, 5000]


def test_parts_of_one_picture_that_are_placed_by_offset(tmp_path, score):
    expert = picture(tmp_path / "e.png", halves(50))
    parts = {at: {"path": halves(55)[:, at : at + 40], "offset": [0, at]} for at in (0, 40)}
    result = score(
        classes=CLASSES,
        images={at: {"predictions": {"m": part}, "experts": {"e": expert}} for at, part in parts.items()},
    )
    assert result["models"]["m"]["confusion"]["pixels"][:2] == [[5000, 0, 0, 0], [500, 2500, 0, 2000]]


def test_a_shared_raster_covers_only_the_images_own_ground(tmp_path, score):
    expert = {"path": geotiff(tmp_path / "e.tif", halves(50)), "shared": True}
    model = geotiff(tmp_path / "m.tif", halves(50)[:30, 40:], NORTH_UP @ Affine.translation(40, 0))
    result = score(classes=CLASSES, images={"i": {"predictions": {"m": model}, "experts": {"e": expert}}})
    assert (result["models"]["m"]["scores"]["accuracy"], result["run"]["inputs"]["i"]["shape"]) == (1, [30, 60])


def rows_of(path, top, bottom, blank=()):
    """Those rows of the true map, with no class in the `blank` ones."""
    pixels = halves(50)
    pixels[list(blank)] = 0
    return geotiff(path, pixels[top:bottom], NORTH_UP @ Affine.translation(0, top), nodata=0)


def by_image(result, model="m"):
    return {name: image["scores"]["accuracy"] for name, image in result["models"][model]["by_image"].items()}


@pytest.mark.parametrize("spelling", ["./e.tif", "link.tif", "{folder}/e.tif"])
def test_one_file_by_another_path_is_shared(tmp_path, score, spelling):
    (tmp_path / "link.tif").symlink_to(geotiff(tmp_path / "e.tif", halves(50)))
    images = {
        "top": {"predictions": {"m": rows_of(tmp_path / "t.tif", 0, 50)}, "experts": {"e": "e.tif"}},
        "low": {
            "predictions": {"m": rows_of(tmp_path / "l.tif", 50, 100)},
            "experts": {"e": spelling.format(folder=tmp_path)},
        },
    }
    assert by_image(score(write_campaign(tmp_path, classes=CLASSES, images=images))) == {"top": 1, "low": 1}


def test_a_layer_for_each_image_in_one_file_is_not_shared(tmp_path, score):
    images = {}
    for name, left in (("west", 0), ("east", 1000)):
        transform = NORTH_UP @ Affine.translation(left, 0)
        shapes, values = outlines(halves(50), transform)
        expert = {"path": vector(tmp_path / "e.gpkg", shapes, layer=name, c=values), "layer": name}
        model = geotiff(tmp_path / f"{name}.tif", halves(50)[:50], transform)
        images[name] = {"predictions": {"m": model}, "experts": {"e": expert}}
    assert by_image(score(classes=CLASSES, images=images)) == {"west": 0.5, "east": 0.5}


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_background_counts_where_each_sonar_has_data(tmp_path, score, order):
    expert = {"path": vector(tmp_path / "e.gpkg", [on_grid(shapely.box(50, 0, 100, 100))], c=[2]), "background": "a"}
    images = {}
    for name, no_sonar, no_class in [("top", range(50, 100), range(50, 100)), ("low", range(50), range(75))][::order]:
        images[name] = {
            "sonar": rows_of(tmp_path / f"{name}-sonar.tif", 0, 100, no_sonar),
            "predictions": {"m": rows_of(tmp_path / f"{name}.tif", 0, 100, no_class)},
            "experts": {"e": expert},
        }
    pixels = score(classes=CLASSES, images=images)["models"]["m"]["confusion"]["pixels"]
    assert pixels[:2] == [[3750, 0, 0, 1250], [0, 3750, 0, 1250]]


def test_experts_agree_as_much_on_two_lines_as_on_one_map(tmp_path, score, run):
    other = np.vstack([3 - halves(50)[:40], halves(50)[40:]])
    experts = {"e": geotiff(tmp_path / "e.tif", halves(50)), "f": geotiff(tmp_path / "f.tif", other)}
    maps = {"top": rows_of(tmp_path / "t.tif", 0, 40), "low": rows_of(tmp_path / "l.tif", 0, 100, range(40))}
    images = {name: {"predictions": {"m": path}, "experts": dict(experts)} for name, path in maps.items()}
    campaign = write_campaign(tmp_path, classes=CLASSES, measures=["confusion", "experts"], images=images)
    for found in (score(campaign)["experts"], run(campaign)["experts"]):
        assert (found["expert_agreement"], found["ceiling"]["scores"]["accuracy"]) == pytest.approx((0.6, 0.6))


def test_new_maps_cover_only_their_images_own_ground(tmp_path, command, score):
    maps = {"top": rows_of(tmp_path / "t.tif", 0, 40), "low": rows_of(tmp_path / "l.tif", 40, 80, range(60, 80))}
    expert = geotiff(tmp_path / "e.tif", halves(50))
    images = {name: {"predictions": {"m": path, "n": path}, "experts": {"e": expert}} for name, path in maps.items()}
    campaign = write_campaign(tmp_path, classes=CLASSES, images=images)
    # The last twenty rows are on no map, and count against the first image.
    assert by_image(score(campaign)) == pytest.approx({"top": 2 / 3, "low": 0.5})
    for at, (line, expected) in enumerate(
        [
            ("convert", {"top": 2 / 3, "low": 0.5}),
            ("convert --image top", {"top": 1}),
            ("fuse --method probabilistic --train low", {"top": 1}),
        ]
    ):
        name, *options = line.split()
        assert command(name, campaign, *options, "--out", tmp_path / f"new-{at}").returncode == 0
        assert by_image(score(tmp_path / f"new-{at}/campaign.yaml")) == pytest.approx(expected)


def test_a_consensus_of_lines_that_two_models_split_differently(tmp_path, command, score):
    blanks = {"top": {"m": range(40, 100), "n": range(60, 100)}, "low": {"m": range(40), "n": range(60)}}
    expert = geotiff(tmp_path / "e.tif", halves(50))
    images = {
        name: {
            "predictions": {
                model: rows_of(tmp_path / f"{name}-{model}.tif", 0, 100, blank) for model, blank in rows.items()
            },
            "experts": {"e": expert},
        }
        for name, rows in blanks.items()
    }
    campaign = write_campaign(tmp_path, classes=CLASSES, images=images)
    assert command("consensus", campaign, "--out", tmp_path / "new").returncode == 0
    for model in score(tmp_path / "new/campaign.yaml")["models"].values():
        assert model["confusion"]["pixels"][:2] == [[5000, 0, 0, 0], [0, 5000, 0, 0]]


def test_converting_parts_of_one_picture(tmp_path, command, score):
    top, low = halves(50)[:60], halves(50)[40:]
    top[50:], low[:10] = 0, 0
    expert, images = picture(tmp_path / "e.png", halves(50)), {}
    for name, pixels, row in (("top", top, 0), ("low", low, 40)):
        model = {"path": picture(tmp_path / f"{name}.png", pixels), "offset": [row, 0], "nodata": 0}
        images[name] = {"predictions": {"m": model}, "experts": {"e": expert}}
    campaign = write_campaign(tmp_path, classes=CLASSES, images=images)
    assert command("convert", campaign, "--out", tmp_path / "new").returncode == 0
    assert by_image(score(tmp_path / "new/campaign.yaml")) == by_image(score(campaign)) == {"top": 1, "low": 1}
