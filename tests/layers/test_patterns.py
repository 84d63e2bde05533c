import pytest

from segeval_dist import InputError
from tests.support.formats import picture
from tests.support.helpers import halves, write_campaign


@pytest.fixture
def run(tmp_path, score):
    """Writes masks whose class changes at the given columns, and scores the images."""

    def scored(files, images, locate=None):
        for name, column in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            picture(tmp_path / name, halves(column), format="PNG")
        return score(write_campaign(tmp_path, classes={1: "a", 2: "b"}, images=locate(tmp_path) if locate else images))

    return scored


EACH = {"each": {"predictions": {"m": "maps/{image}_pred.png"}, "experts": {"e": "masks/{image}.png"}}}
FILES = {"maps/1_pred.png": 1, "maps/10_pred.png": 10, "maps/2_pred.png": 2, "masks/2.png": 2, "masks/10.PNG": 10}


def accuracies(result):
    return {name: section["scores"]["accuracy"] for name, section in result["models"]["m"]["by_image"].items()}


def test_files_pair_by_name_and_unlabelled_images_are_listed(run):
    result = run(FILES | {"masks/._2.png": 50}, EACH)
    assert (accuracies(result), result["run"]["unlabelled_images"]) == ({"10": 1, "2": 1}, ["1"])


def test_on_s3(run, bucket):
    def locate(folder):
        maps, masks = (bucket.upload(folder / name) for name in ("maps", "masks"))
        return {"each": {"predictions": {"m": maps + "/{image}_pred.png"}, "experts": {"e": masks + "/{image}.PNG"}}}

    assert accuracies(run(FILES, None, locate)) == {"10": 1, "2": 1}


def test_a_folder_for_each_image_and_experts_who_skip_some(run):
    files = {
        "é/é.png": 5,
        "e\u0301x/e\u0301x.png": 6,
        "é/a.png": 5,
        "e\u0301x/a.png": 6,
        "é/b.png": 5,
        "other/x.png": 1,
    }
    image = {"predictions": {"m": "{image}/{image}.png"}, "experts": {"a": "{image}/a.png", "b": "{image}/b.png"}}
    result = run(files, {"each": image})
    assert accuracies(result) == {"é": 1, "éx": 1}
    assert [len(facts["layers"]) for facts in result["run"]["inputs"].values()] == [3, 2]


def test_a_file_belongs_to_the_longest_pattern_that_matches(run):
    expert = {"path": "{image}.png", "grades": "{image}_grades.png"}
    result = run(
        {"a.png": 5, "a_grades.png": 0, "a_pred.png": 5},
        {"each": {"predictions": {"m": "{image}_pred.png"}, "experts": {"e": expert}}},
    )
    assert (accuracies(result), result["run"]["unlabelled_images"]) == ({"a": 1}, [])


def test_a_labelled_image_without_a_prediction_must_be_written_out(run):
    with pytest.raises(InputError, match=r"maps/3_pred.png: there is no such file.*`null`"):
        run(FILES | {"masks/3.png": 3}, EACH)
    assert accuracies(run({}, EACH | {"3": {"predictions": {"m": None}, "experts": {"e": "masks/3.png"}}}))["3"] == 0


def test_a_mistyped_pattern_is_an_error_but_an_empty_folder_is_not(run, tmp_path):
    def with_expert(pattern):
        return {"each": EACH["each"] | {"experts": EACH["each"]["experts"] | {"f": pattern}}}

    for pattern, message in [("masks/{image}.tif", "such as '10.PNG'"), ("new/{image}.png", "no such folder")]:
        with pytest.raises(InputError, match=message):
            run(FILES, with_expert(pattern))
    (tmp_path / "new").mkdir()
    assert len(accuracies(run(FILES, with_expert("new/{image}.png")))) == 2
