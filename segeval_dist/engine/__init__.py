"""Plans the blocks of each image, tallies them on Dask and reduces the tallies."""

from segeval_dist.engine.steps import evaluate

__all__ = ["evaluate"]
