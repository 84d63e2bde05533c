"""What is made to be looked at: the report's pictures, the viewer's overviews, and maps for a GIS."""
