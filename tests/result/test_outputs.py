"""An output folder holds one run's outputs, and what segeval did not write stays as it is."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import rasterio.shutil

from segeval_dist import Campaign, InputError, RunError, evaluate
from segeval_dist.prepare.output import drafted
from segeval_dist.result.outputs.ownership import RESULT_FILES
from tests.support.formats import geotiff
from tests.support.helpers import halves, write_lines


def result_of(model):
    layers = {"predictions": {model: halves(50)}, "experts": {"e": halves(40)}}
    return evaluate(Campaign(images={"line": layers}), pictures=True)


@pytest.fixture(scope="module")
def first():
    return result_of("first")


@pytest.fixture(scope="module")
def second():
    return result_of("second")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".segeval" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def models_in(folder):
    """As the result, the table and the maps have them."""
    (model,) = json.loads((folder / "result.json").read_text())["models"]
    in_table = (folder / "scores.csv").read_text().splitlines()[1].partition(",")[0]
    return {model, in_table, *(path.name for path in folder.glob("maps/line/*"))}


def test_old_maps_do_not_stay_beside_a_new_result(first, second, tmp_path):
    first.write(tmp_path, "zarr")
    (notes := tmp_path / "maps/notes.txt").write_text("mine")
    first.write(tmp_path)
    assert (tmp_path / "maps/line/first").exists()
    second.write(tmp_path)
    assert set(contents(tmp_path)) == {*RESULT_FILES, "maps/notes.txt"} and list(notes.parent.iterdir()) == [notes]


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "maps/legend.csv"])
@pytest.mark.parametrize("was_written", [False, True], ids=["a stranger", "an edited output"])
def test_no_other_file_is_replaced(first, tmp_path, name, was_written):
    if was_written:
        first.write(tmp_path, "cog")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    with (tmp_path / name).open("a") as file:
        file.write("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: the outputs would overwrite"):
        first.write(tmp_path, "cog")
    assert contents(tmp_path)[name] == before[name]
    # Where only a map is in the way, the result is still written.
    assert set(contents(tmp_path)) == ({name, *RESULT_FILES, *before} if name.startswith("maps") else set(before))


def test_a_style_that_was_edited_stays_and_holds_nothing_up(first, tmp_path):
    first.write(tmp_path, "cog")
    (style := tmp_path / "maps/line/first/error.qml").write_text("mine")
    result_of("first").write(tmp_path, "cog")
    assert style.read_text() == "mine" and style.with_suffix(".tif").exists()


def test_an_input_with_the_name_of_an_output_is_refused_before_any_scoring(tmp_path, command):
    (tmp_path / "scores.csv").write_text(points := "x,y,class\n1,1,rock\n")
    done = command("evaluate", write_lines(tmp_path, {"north": 0}), "--out", tmp_path)
    assert (done.returncode, done.stdout, (tmp_path / "scores.csv").read_text()) == (2, "", points)


def test_an_earlier_output_that_is_now_an_input_is_kept(tmp_path):
    layers = {
        "predictions": dict.fromkeys("mn", geotiff(tmp_path / "m.tif", halves(50))),
        "experts": {"e": geotiff(tmp_path / "e.tif", halves(40))},
    }
    evaluate(Campaign(images={"line": layers})).write(tmp_path / "out", "cog")
    zones = tmp_path / "out/maps/line/m/agreement-e.tif"
    rasterio.shutil.copy(zones, tmp_path / "zones.vrt", driver="VRT")
    for path in (zones, tmp_path / "out/maps/line/*/agreement-e.tif", tmp_path / "zones.vrt"):
        with pytest.raises(InputError, match=r"agreement-e\.tif: this is an input"):
            evaluate(Campaign(images={"line": layers | {"zones": path}})).write(tmp_path / "out")
    assert rasterio.open(zones).shape == (100, 100)


def test_a_folder_as_0_2_0_left_it_is_its_own(first, second, tmp_path):
    first.write(tmp_path, "cog")
    shutil.rmtree(tmp_path / ".segeval")
    maps = {name.removeprefix("maps/"): None for name in contents(tmp_path) if name.startswith("maps/")}
    (tmp_path / "maps/.written.json").write_text(json.dumps(maps | {"places.gpkg": "as it was", "../../outside": None}))
    (outside := tmp_path.parent / "outside").write_text("mine")
    (tmp_path / f"maps/.draft-{'0' * 32}/line").mkdir(parents=True)
    (tmp_path / f".result.json.{'0' * 32}").touch()
    for edited in ("scores.csv", "maps/legend.csv"):
        os.utime(tmp_path / edited, (time.time() + 60,) * 2)
    with pytest.raises(InputError, match=r"scores\.csv: the outputs would overwrite"):
        second.write(tmp_path)
    (tmp_path / "scores.csv").unlink()
    second.write(tmp_path)
    assert set(contents(tmp_path)) == {*RESULT_FILES, "maps/places.gpkg", "maps/legend.csv"} and outside.exists()
    assert models_in(tmp_path) == {"second"} and names_in(tmp_path / "maps") == ["legend.csv", "places.gpkg"]


def test_two_runs_at_once_do_not_mix(first, second, tmp_path):
    for _ in range(3):
        writers = [threading.Thread(target=result.write, args=(tmp_path, "cog")) for result in (first, second)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
        assert len(models_in(tmp_path)) == 1 and (tmp_path / "maps/legend.csv").exists()


def test_a_run_that_is_killed_among_its_files_leaves_nothing_in_the_next_ones_way(first, second, tmp_path):
    script = """
import os, signal, sys
from pathlib import Path
from segeval_dist.cli import main

move = Path.move
def move_then_die(source, target):
    move(source, target)
    if target.name == "scores.csv":
        os.kill(os.getpid(), signal.SIGKILL)
Path.move = move_then_die
main(["evaluate", sys.argv[1], "--out", sys.argv[2], "--maps"])
"""
    first.write(out := tmp_path / "out", "cog")
    done = subprocess.run([sys.executable, "-c", script, write_lines(tmp_path, {"north": 5}), out])
    assert done.returncode == -signal.SIGKILL and (out / ".segeval/draft").exists()
    assert not [name for name in contents(out) if name.startswith("maps/")]
    second.write(out)
    assert set(contents(out)) == set(RESULT_FILES) and names_in(out / ".segeval") == ["lock", "written.json"]


@pytest.mark.parametrize("name", ["scores.csv", "error.tif"])
def test_a_file_that_is_open_on_windows_leaves_all_as_it_was(first, second, tmp_path, monkeypatch, name):
    first.write(tmp_path, "cog")
    before, move = contents(tmp_path), Path.move

    def move_as_windows_does(source, target):
        for path in (source, target):
            if path.name == name and ".segeval" not in path.parts and path.exists():
                raise PermissionError(13, "Access is denied", str(source), None, str(target))
        move(source, target)

    monkeypatch.setattr(Path, "move", move_as_windows_does)
    with pytest.raises(RunError, match=f"{name} could not be written .* Close it"):
        second.write(tmp_path, "cog")
    assert contents(tmp_path) == before
    monkeypatch.undo()
    second.write(tmp_path, "cog")
    assert models_in(tmp_path) == {"second"}


def test_a_new_folder_takes_the_place_of_an_empty_one_as_windows_allows(tmp_path, monkeypatch):
    rename = os.rename

    def rename_as_windows_does(source, target):
        if Path(target).exists():
            raise FileExistsError(17, "Cannot create a file when that file already exists")
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_as_windows_does)
    monkeypatch.setattr(os, "replace", rename_as_windows_does)
    (tmp_path / "out").mkdir()
    with drafted(tmp_path / "out") as draft:
        (draft / "work").mkdir(parents=True)
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")] == ["out", "out/work"]


def test_of_two_commands_with_one_new_folder_neither_loses_its_work(tmp_path):
    (killed := tmp_path / ".out.draft-0/out.lock").parent.mkdir()
    killed.touch()
    with pytest.raises(RunError, match="The work is kept as"), drafted(tmp_path / "out") as slow:
        (slow / "slow").mkdir(parents=True)
        with drafted(tmp_path / "out") as quick:
            (quick / "quick").mkdir(parents=True)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["quick", "slow"]
