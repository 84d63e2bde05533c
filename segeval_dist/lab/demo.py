"""The demo's campaign, written to a folder."""

from pathlib import Path

import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from segeval_dist.errors import InputError
from segeval_dist.kernels.jit import Array
from segeval_dist.lab.gis_files import write_gis_files
from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.result.files import check_writable
from segeval_dist.window import Window

LINES = {"line-01": (1536, 1024), "line-02": (1280, 1024)}
EXPERTS = ("expert-a", "expert-b", "expert-c")
MODELS = {"fine": 1.3, "rough": 3.2}

_HEAD = f"""\
# A synthetic survey, made by `segeval demo`. The sonar, the experts and the models are all simulated.
name: synthetic-demo
classes: {{{", ".join(f"{code}: {name}" for code, name in CLASSES.items())}}}
grades: {{sure: 2/3, moderately sure: 1/2, not sure: 1/3}}
tile: 32
measures: [confusion, boundary, experts]
gates:
  mean_gcr: {{min: 0.5, max_drop: 0.02}}
images:
"""


def write_demo(folder: Path) -> Path:
    """Return the campaign file. A folder that already holds it is used as it is, with any edits."""
    campaign = folder / "campaign.yaml"
    check_writable(folder)
    if campaign.is_file() and campaign.read_bytes().startswith(_HEAD.splitlines()[0].encode()):
        return campaign
    for taken in (campaign, folder / "synthetic", folder / "out"):
        if taken.exists():
            raise InputError(f"{taken} already exists, and the demo would overwrite it. Choose an empty folder.")
    text = _HEAD + "".join(_write_line(folder, seed, name) for seed, name in enumerate(LINES, 1))
    write_gis_files(folder / "synthetic" / "gis", Scene(3, Window.of((768, 768))))
    campaign.write_text(text, encoding="utf-8")
    return campaign


def _write_line(folder: Path, seed: int, line: str) -> str:
    """Write a line's layers, and return its part of the campaign file."""

    def write(name: str, pixels: Array) -> str:
        path = f"synthetic/{line}/{name}.zarr"
        zarr.create_array(folder / path, data=pixels, chunks=(512, 512), compressors=[ZstdCodec(), Crc32cCodec()])
        return path

    scene = Scene(seed, Window.of(LINES[line]))
    sonar = write("sonar", scene.sonar(LINES[line][1]))
    lines = [f"  {line}:", f"    sonar: {{path: {sonar}, nodata: []}}", "    predictions:"]
    for number, (model, error) in enumerate(MODELS.items()):
        lines.append(f"      {model}: {write(model, scene.model(number, error))}")
    lines.append("    experts:")
    for number, expert in enumerate(EXPERTS):
        labels, grades = scene.expert(number)
        if expert == EXPERTS[-1]:
            labels[len(labels) * 2 // 3 :] = 0  # this one has not finished
        lines += [f"      {expert}:", f"        path: {write(expert, labels)}"]
        lines.append(f"        grades: {write(f'{expert}-grades', grades)}")
    return "\n".join(lines) + "\n"
