"""How each measure's choice of a partition moves as a simulated expert leaves more of the transitions blank."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

from segeval_dist.lab.survey import Scene
from segeval_dist.window import Window

MARGINS = (0, 10, 20, 30, 40)
CAMPAIGN = "images: {each: {sonar: sonar.npy, experts: {simulated: {path: 'labels/{image}.npy', nodata: 0}}}}"

scene = Scene(2, Window.of((512, 512)), patch_size=130)
labels, _ = scene.expert(0)
depth = sum(distance_transform_edt(labels == code) for code in np.unique(labels))
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "labels").mkdir()
    (folder / "campaign.yaml").write_text(CAMPAIGN)
    np.save(folder / "sonar.npy", scene.sonar(512))
    for margin in MARGINS:
        np.save(folder / f"labels/{margin}.npy", labels * (depth > margin))
    command = [sys.executable, "-m", "segeval_dist", "merge", "campaign.yaml", "--comparisons", "emd", "--out", "out"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    images = json.loads((folder / "out/merge.json").read_text())["images"]

measures = list(images["0"]["chosen"])
print("| margin | labelled |", " | ".join(measures), "|\n|---|---|" + "---|" * len(measures))
for margin in MARGINS:
    chosen = images[str(margin)]["chosen"].values()
    cells = (f"{choice['segments']} ({choice['score']:.2f})" for choice in chosen)
    print(f"| {margin} | {np.mean(depth > margin):.0%} |", " | ".join(cells), "|")
