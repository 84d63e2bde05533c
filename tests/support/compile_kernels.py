"""Fills Numba's cache with the kernels that most tests need."""

import numpy as np

from segeval_dist import Campaign, evaluate

labels = np.random.default_rng(0).integers(1, 4, (20, 20), np.uint8).repeat(8, 0).repeat(8, 1)
predictions = {"classes": {"path": labels.T, "nodata": 3}, "soft": {"path": labels / 4, "probability": "a"}}
image = {"sonar": labels, "predictions": predictions, "experts": {"x": labels, "y": labels[::-1]}}
campaign = Campaign(classes={1: "a", 2: "b", 3: "c"}, measures="all", regions="connected", images={"line": image})
evaluate(campaign, block=64, pictures=True).plot_places()
