"""Polygons and points, and the layers that they make on a grid."""
