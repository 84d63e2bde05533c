"""Numba loops over plain arrays. They release the GIL, and Dask supplies the threads."""
