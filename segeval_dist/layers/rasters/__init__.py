"""Grids of stored values in every format, behind the one interface of `raster`."""
