"""Stored layers, read window by window and brought to an image's grid and the campaign's classes."""
