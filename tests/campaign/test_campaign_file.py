from fractions import Fraction

import pytest

from segeval_dist import Campaign, InputError

IMAGES = """\
images:
  line:
    predictions: {cnn: cnn.zarr}
    experts: {a: a.zarr}
"""


@pytest.fixture
def load(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "bay.yaml").write_bytes(text.encode(encoding))
        return Campaign.load(tmp_path / "bay.yaml")

    return run


def test_defaults(load, tmp_path):
    campaign = load(IMAGES)
    assert (campaign.name, campaign.tile, campaign.measures) == ("bay", 32, ("confusion", "boundary"))
    assert campaign.rules.weights == (Fraction(2, 3), Fraction(1, 2), Fraction(1, 3))
    assert campaign.places.folder == tmp_path


def test_names_stay_as_typed(load):
    campaign = load("classes: {010: no, 2: 1.10, 3: 2027-01-02, 4: 1:30}\n" + IMAGES.replace("line", "007"))
    assert campaign.classes == {10: "no", 2: "1.10", 3: "2027-01-02", 4: "1:30"}
    assert list(campaign.images) == ["007"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_windows_saves_it(load, encoding):
    assert load(("classes: {1: épave}\n" + IMAGES).replace("\n", "\r\n"), encoding).classes == {1: "épave"}


def test_anchors_and_merge_keys(load):
    campaign = load(IMAGES.replace("a: a.zarr", "a: &a {path: a.zarr, nodata: 9}, b: {<<: *a, path: b.zarr}"))
    assert (campaign.images["line"].experts["b"].path, campaign.images["line"].experts["b"].nodata) == (
        "b.zarr",
        (9,),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tiles: 3\n" + IMAGES, r"line 1: tiles: unknown key 'tiles'. Did you mean 'tile'\?"),
        (
            IMAGES.replace("a.zarr", "{path: a.zarr, grade: g.zarr}"),
            r"line 4: .*a.grade: .*Did you mean 'grades'",
        ),
        (IMAGES + IMAGES.partition("\n")[2], "line 5: 'line' is already given on line 2"),
        ("classes: {1: a, 01: b}\n" + IMAGES, "same key"),
        ("classes: {rock: 1}\n" + IMAGES, "stored code first"),
        ("classes: {1: a, 2: a}\n" + IMAGES, "both named 'a'"),
        ("grades: {unsure: 0.3, sure: 0.9}\n" + IMAGES, "surest grade first"),
        ("grades: {sure: 3}\n" + IMAGES, "at most 1"),
        ("grades: {sure: 1/0}\n" + IMAGES, "not a weight"),
        ("grades: {sure: 1e999999999}\n" + IMAGES, "not a weight"),
        ("tile: 0\n" + IMAGES, "the least is 1"),
        ("tile: big\n" + IMAGES, "not a whole number"),
        ("unclassified: skip\n" + IMAGES, "'error' or 'ignore'"),
        ('name: "a\\e[2J"\n' + IMAGES, "control character"),
        ("self: 1\n" + IMAGES, "unknown key 'self'"),
        ("name: bay\n", "images: this is required"),
        (IMAGES + "  other:\n    experts: {a: b.zarr}\n", "line 5: .*'cnn' is missing.*`cnn: null`"),
        ("sensitivity: {grades: {mine: [1, 0.5]}}\n" + IMAGES, "one weight for each of the 3"),
        (IMAGES.replace("a.zarr", "{nodata: 0}"), "path: this is required"),
        (IMAGES.replace("a.zarr", "{path: a, offset: 3}"), "offset: .*row, column"),
        (IMAGES.replace("a.zarr", "{path: a, default_grade: shure}"), "Did you mean 'sure'"),
        (
            "classes: {1: sand}\n" + IMAGES.replace("cnn.zarr", "{path: c, classes: {1: snad}}"),
            "Did you mean 'sand'",
        ),
        (IMAGES.replace("a.zarr", "{path: a, grades: {path: g, probability: sand}}"), "a.grades: only a prediction"),
        (IMAGES + "    zones: {path: z, probability: sand}\n", "line 5: .*zones: only a prediction"),
        ("images:\n\tline: {}\n", "line 2: this is not valid YAML"),
        ("", "not a campaign"),
        ("images: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
    ],
)
def test_mistakes_name_the_file_the_cause_and_the_mend(load, text, message):
    with pytest.raises(InputError, match=f"bay.yaml.*{message}"):
        load(text)


def test_a_legacy_encoding_is_refused_with_its_cause(load):
    with pytest.raises(InputError, match="UTF-8"):
        load("classes: {1: épave}\n" + IMAGES, "cp1252")


def test_an_unknown_family_is_refused_before_any_file_is_opened(load, score, tmp_path):
    load("measures: [boundry]\n" + IMAGES)
    with pytest.raises(InputError, match="Did you mean 'boundary'"):
        score(tmp_path / "bay.yaml")
