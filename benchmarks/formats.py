"""Confusion scores from each format, beside its own library and NumPy, and beside gval.

Run it as `python -m benchmarks.formats`.
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import pyogrio.raw
import rasterio
import rasterio.shutil
import shapely
import zarr
from affine import Affine
from PIL import Image
from rasterio import features, warp

from benchmarks.surveys import CLASSES, DEFAULT_FOLDER
from benchmarks.timing import THREADS, header, machine, measure, row
from segeval_dist.lab.survey import Scene
from segeval_dist.window import Window

Image.MAX_IMAGE_PIXELS = None
CRS, GRID = "EPSG:32630", Affine(0.5, 0, 700_000, 0, -0.5, 5_300_000)
COLOURS = np.array([[30 * code, 255 - 20 * code, 70 * (code % 3)] for code in range(len(CLASSES) + 1)], np.uint8)


def write_tiff(path: Path, pixels: np.ndarray, transform: Affine = GRID, crs: str = CRS, **options: Any) -> None:
    profile = {"driver": "GTiff", "compress": "lzw", "nodata": 0, "transform": transform, "crs": crs} | options
    with rasterio.open(
        path, "w", height=pixels.shape[0], width=pixels.shape[1], count=1, dtype="uint8", **profile
    ) as file:
        file.write(pixels, 1)


def write_other_zone(path: Path, pixels: np.ndarray) -> None:
    height, width = pixels.shape
    bounds = rasterio.transform.array_bounds(height, width, GRID)
    transform, width, height = warp.calculate_default_transform(CRS, "EPSG:32631", width, height, *bounds)
    turned = np.zeros((height, width), np.uint8)
    warp.reproject(pixels, turned, GRID, src_crs=CRS, dst_transform=transform, dst_crs="EPSG:32631")
    write_tiff(path, turned, transform, "EPSG:32631", driver="COG", overviews="NONE")


def write_vrt(path: Path, pixels: np.ndarray) -> None:
    write_tiff(path.with_suffix(".source.tif"), pixels, tiled=True)
    rasterio.shutil.copy(path.with_suffix(".source.tif"), path, driver="VRT")


def write_tiles(folder: Path, pixels: np.ndarray, across: int) -> None:
    folder.mkdir()
    for tile in Window.of(pixels.shape).parts((len(pixels) // across,) * 2):
        transform = GRID @ Affine.translation(tile.left, tile.top)
        write_tiff(folder / f"{tile.top}-{tile.left}.tif", pixels[tile.slices], transform)


def write_netcdf(path: Path, pixels: np.ndarray) -> None:
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("y", len(pixels))
        file.createDimension("x", len(pixels))
        chunks = (min(1024, len(pixels)),) * 2
        file.createVariable("map", "u1", ("y", "x"), compression="zlib", chunksizes=chunks)[:] = pixels


def write_polygons(path: Path, pixels: np.ndarray) -> None:
    shapes, codes = zip(*features.shapes(pixels, transform=GRID), strict=True)
    # With about as few corners as a person would draw.
    polygons = shapely.coverage_simplify(
        [shapely.geometry.shape(shape) for shape in shapes], 1.0, simplify_boundary=False
    )
    pyogrio.raw.write(
        path, shapely.to_wkb(polygons), [np.array(codes, "i4")], ["code"], crs=CRS, geometry_type="Polygon"
    )


def write_points(path: Path, pixels: np.ndarray) -> None:
    rows, columns = np.random.default_rng(0).integers(len(pixels), size=(2, 4 * len(pixels)))
    table = np.column_stack([*GRID @ (columns + 0.5, rows + 0.5), pixels[rows, columns]])
    np.savetxt(path, table, ["%.2f", "%.2f", "%d"], ",", header="x,y,code", comments="")


def read_gdal(path: Path, shape: Any = None) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(1)


def read_tiles(folder: Path, shape: tuple[int, int]) -> np.ndarray:
    pixels = np.zeros(shape, np.uint8)

    def paste(path: Path) -> None:
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True), rasterio.open(path) as file:
            left, top = map(round, ~GRID @ (file.transform.c, file.transform.f))
            pixels[top : top + file.height, left : left + file.width] = file.read(1)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(paste, folder.glob("*.tif")))
    return pixels


def read_netcdf(path: Path, shape: Any) -> np.ndarray:
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return file["map"][:]


def read_warped(path: Path, shape: tuple[int, int]) -> np.ndarray:
    pixels = np.zeros(shape, np.uint8)
    with rasterio.open(path) as file:
        warp.reproject(rasterio.band(file, 1), pixels, dst_transform=GRID, dst_crs=CRS, num_threads=THREADS)
    return pixels


def read_colours(path: Path, shape: Any) -> np.ndarray:
    packed = np.asarray(Image.open(path).convert("RGBX")).view("<u4")[..., 0] & 0xFFFFFF
    table = np.zeros(1 << 24, np.uint8)
    table[COLOURS @ [1, 1 << 8, 1 << 16]] = range(len(COLOURS))
    return table[packed]


def read_polygons(path: Path, shape: tuple[int, int]) -> np.ndarray:
    _, _, shapes, (codes,) = pyogrio.raw.read(path)
    return features.rasterize(zip(shapely.from_wkb(shapes), codes, strict=True), shape, transform=GRID, dtype="uint8")


class Format(NamedTuple):
    ending: str
    write: Callable[[Path, np.ndarray], Any]
    read: Callable[[Path, Any], np.ndarray] | None
    keys: dict[str, Any] = {}  # noqa: RUF012
    # The other layer is in this format too, unless it is one that needs a grid to lie on.
    needs_grid: bool = False


FORMATS = {
    "Zarr": Format(
        ".zarr",
        lambda path, pixels: zarr.create_array(path, data=pixels, chunks=(min(2048, len(pixels)),) * 2),
        lambda path, _: zarr.open_array(path, mode="r")[:],
    ),
    "GeoTIFF in strips": Format(".tif", write_tiff, read_gdal),
    "COG": Format(".tif", partial(write_tiff, driver="COG", overviews="NONE"), read_gdal),
    "COG in another CRS": Format(".tif", write_other_zone, read_warped, needs_grid=True),
    "VRT": Format(".vrt", write_vrt, read_gdal),
    "16 tiles": Format("", partial(write_tiles, across=4), read_tiles, needs_grid=True),
    "4,096 tiles": Format("", partial(write_tiles, across=64), read_tiles, needs_grid=True),
    "NetCDF": Format(".nc", write_netcdf, read_netcdf),
    "PNG, grey": Format(
        ".png", lambda path, pixels: Image.fromarray(pixels).save(path), lambda path, _: np.asarray(Image.open(path))
    ),
    "PNG, RGB": Format(
        ".png",
        lambda path, pixels: Image.fromarray(COLOURS[pixels]).save(path),
        read_colours,
        {"classes": {tuple(COLOURS[code].tolist()): name for code, name in CLASSES.items()}},
    ),
    ".npy": Format(".npy", np.save, lambda path, _: np.load(path)),
    ".npz": Format(".npz", np.savez_compressed, lambda path, _: np.load(path)["arr_0"]),
    "GeoPackage": Format(".gpkg", write_polygons, read_polygons, needs_grid=True),
    "Shapefile": Format(".shp", write_polygons, read_polygons, needs_grid=True),
    "GeoJSON": Format(".geojson", write_polygons, read_polygons, needs_grid=True),
    "CSV points": Format(".csv", write_points, None, {"crs": CRS}, needs_grid=True),
}


def files(root: Path, side: int, name: str) -> tuple[Path, Path]:
    """The expert's labels and the prediction, written once and kept."""
    folder = root / f"formats-{side}" / name.strip(".")
    other = FORMATS["COG" if FORMATS[name].needs_grid else name]
    expert, model = folder / f"expert{FORMATS[name].ending}", folder / f"model{other.ending}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        if not (maps := folder.parent / "maps.npy").exists():
            scenes = [[Scene(11, part) for part in parts] for parts in Window.of((side, side)).split((2048, 2048))]
            np.save(maps, np.block([[np.stack([s.expert(0)[0], s.model(0, 1.5)]) for s in parts] for parts in scenes]))
        labels, prediction = np.load(maps)
        FORMATS[name].write(expert, labels)
        other.write(model, prediction)
        (folder / "done").touch()
    return expert, model


def product(name: str, expert: Path, model: Path) -> float:
    import segeval_dist

    own = FORMATS[name]
    image = {
        "experts": {"e": {"path": expert, **own.keys}},
        "predictions": {"m": {"path": model, **({} if own.needs_grid else own.keys)}},
    }
    campaign = segeval_dist.Campaign(classes=CLASSES, measures="confusion", grid="m", images={"i": image})
    return segeval_dist.evaluate(campaign, workers=THREADS).to_dict()["models"]["m"]["scores"]["accuracy"]


def script(name: str, expert: Path, model: Path) -> float:
    """Both maps read whole, and one `bincount`."""
    own = FORMATS[name]
    prediction = (read_gdal if own.needs_grid else own.read)(model, None)
    if own.read is None:
        x, y, codes = np.loadtxt(expert, delimiter=",", skiprows=1).T
        columns, rows = np.floor(~GRID @ (x, y)).astype(int)
        return float((prediction[rows, columns] == codes).mean())
    matrix = np.bincount((own.read(expert, prediction.shape) * np.uint8(8) + prediction).ravel(), minlength=64).reshape(
        8, 8
    )
    return matrix[1:, 1:].trace() / matrix[1:].sum()


def with_gval(expert: Path, model: Path, chunks: int | None) -> float:
    import gval  # noqa: F401  (adds its accessor)
    import rioxarray

    warnings.simplefilter("ignore", RuntimeWarning)

    on_grid, other = (rioxarray.open_rasterio(path, mask_and_scale=True, chunks=chunks) for path in (model, expert))
    # Only its table of counts, without the scores that it would go on to compute.
    other, on_grid = other.gval.homogenize(on_grid)
    table = other.gval.compute_agreement_map(on_grid).gval.compute_crosstab()
    agree = table["candidate_values"] == table["benchmark_values"]
    return float(table["counts"][agree].sum() / table["counts"].sum())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the files are kept")
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--only", nargs="*", choices=[*FORMATS, "gval"])
    options = parser.parse_args()
    print(machine())
    header("format", *(f"{side}²: {column}" for side in (512, options.side) for column in ("segeval", "script", "×")))
    for name in (name for name in FORMATS if name in (options.only or FORMATS)):
        cells = []
        for side, repeats in [(512, 9), (options.side, 3)]:
            ours, theirs = (
                measure(partial(run, name, *files(options.data, side, name)), repeats) for run in (product, script)
            )
            assert abs(ours.answer - theirs.answer) < 1e-3, (name, ours, theirs)
            cells += [
                f"{ours.seconds * 1000:.0f} ms",
                f"{theirs.seconds * 1000:.0f} ms",
                f"{theirs.seconds / ours.seconds:.1f}×",
            ]
        row(name, *cells)
    header(f"{options.side}²", "segeval", "gval", "×")
    for name in ("COG", "COG in another CRS") if "gval" in (options.only or ["gval"]) else ():
        large, small = (files(options.data, side, name) for side in (options.side, 512))
        ours = measure(partial(product, name, *large), 3)
        # In memory and on Dask; the faster counts.
        theirs = min(
            measure(partial(with_gval, *large, chunks), 1, partial(with_gval, *small, chunks))
            for chunks in (None, 2048)
        )
        assert abs(ours.answer - theirs.answer) < 1e-3, (name, ours, theirs)
        row(
            name,
            *(f"{t.seconds:.3g} s, {t.megabytes:.0f} MB" for t in (ours, theirs)),
            f"{theirs.seconds / ours.seconds:.0f}×",
        )


if __name__ == "__main__":
    main()
