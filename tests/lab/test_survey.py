import numpy as np

from segeval_dist.lab.survey import CLASSES, Scene
from segeval_dist.window import Window

WHOLE = Window.of((1000, 1000))


def test_windows_join_without_a_seam_and_seeds_differ():
    part = Window(300, 410, 500, 700)
    whole = Scene(1, WHOLE).model(0, 1)
    assert (Scene(1, part).model(0, 1) == whole[part.slices]).mean() > 0.9999
    assert (Scene(2, part).model(0, 1) == whole[part.slices]).mean() < 0.6


def test_experts_disagree_where_they_are_unsure():
    scene = Scene(1, WHOLE)
    (labels, grades), (other, _) = scene.expert(0), scene.expert(1)
    assert set(np.unique(labels)) == set(CLASSES)
    sure, moderate, unsure = ((labels != other)[grades == grade].mean() for grade in (1, 2, 3))
    assert sure < 0.01 < moderate < unsure


def test_the_sonar_shows_the_classes():
    scene = Scene(1, WHOLE)
    sonar, labels = scene.sonar(1000), scene.expert(0)[0]
    rock, sand, shadow = (sonar[labels == code] for code in (1, 4, 6))
    assert rock.mean() > sand.mean() > shadow.mean()
    assert rock.std() > sand.std()
