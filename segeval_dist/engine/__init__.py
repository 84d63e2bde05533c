"""Plans the blocks of each image, tallies them on threads or on Dask, and reduces the tallies."""
