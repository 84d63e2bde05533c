"""A small survey on a real grid, in which every name is trouble."""

import numpy as np

from segeval_dist.lab.survey import Scene
from segeval_dist.window import Window
from tests.support import formats
from tests.support.helpers import write_campaign

MARKUP = "</script><img src=x onerror=alert(1)>"
CAMPAIGN, IMAGE, MODEL, EXPERT = f"Baie d'Été {MARKUP}", "../ligne 1/é", '=cnn "v2" {X} <b>', "@Zoë\\'s #1 & 2"
CLASSES = {1: "=1+1", 2: MARKUP, 3: "sable, $$fin$$"}
SHAPE = (300, 420)


def layers(error=2):
    scene = Scene(5, Window.of(SHAPE), patch_size=110)
    (first, grades), (second, _) = scene.expert(0), scene.expert(3)
    model, first, second = (1 + labels % 3 for labels in (scene.model(0, error), first, second))
    second[200:] = model[:, 400:] = 0
    return {"model": model, "first": first, "second": second, "grades": grades, "sonar": scene.sonar(SHAPE[1])}


def write_survey(folder, error=2, **keys):
    paths = {name: formats.geotiff(folder / f"{name}.tif", own, nodata=0) for name, own in layers(error).items()}
    np.save(folder / "plain.npy", 1 + np.arange(40 * 50).reshape(40, 50) // 700)
    experts = {EXPERT: {"path": paths["first"], "grades": paths["grades"]}, "second": paths["second"]}
    images = {
        IMAGE: {
            "sonar": paths["sonar"],
            "predictions": {MODEL: paths["model"], "copy": paths["first"]},
            "experts": experts,
        },
        "plain": {"predictions": {MODEL: "plain.npy", "copy": "plain.npy"}, "experts": {"second": "plain.npy"}},
    }
    keys = {"name": CAMPAIGN, "classes": CLASSES, "measures": ["confusion", "boundary", "experts"]} | keys
    return write_campaign(folder, **keys, images=images)
