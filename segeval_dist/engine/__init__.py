"""Plans the blocks of each image, tallies them on Dask and reduces the tallies."""
