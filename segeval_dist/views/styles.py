"""The style files that QGIS loads with a raster of the same name."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring


def categories(entries: Iterable[tuple[int, str, str]]) -> bytes:
    """From each value, its colour and its label."""
    root, renderer = _renderer(type="paletted")
    palette = SubElement(renderer, "colorPalette")
    for value, colour, label in entries:
        SubElement(palette, "paletteEntry", value=str(value), color=colour, alpha="255", label=label)
    return bytes(tostring(root, "utf-8"))


def shares(stops: Sequence[str]) -> bytes:
    """For values from 0 to 1."""
    root, renderer = _renderer(type="singlebandpseudocolor", classificationMin="0", classificationMax="1")
    shader = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="INTERPOLATED")
    shader.attrib |= {"minimumValue": "0", "maximumValue": "1"}
    for at, colour in enumerate(stops):
        share = at / (len(stops) - 1)
        SubElement(shader, "item", value=str(share), color=colour, alpha="255", label=f"{share:.0%}")
    return bytes(tostring(root, "utf-8"))


def _renderer(**attributes: str) -> tuple[Element, Element]:
    root = Element("qgis", version="3.28")
    return root, SubElement(SubElement(root, "pipe"), "rasterrenderer", attributes, band="1", opacity="1")
