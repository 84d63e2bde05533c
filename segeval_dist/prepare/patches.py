"""Work on a whole image or raster, shared out among the workers."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from segeval_dist.engine.runners import Runner, run_each
from segeval_dist.engine.sizes import choose_sizes
from segeval_dist.layers.image import Image
from segeval_dist.layers.rasters.census import Census, add_census, take_census
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.window import Window


def each_patch(runner: Runner, image: Image, side: int, work: Callable[[Image, Window], Any]) -> Iterator[Any]:
    """The results on the patches that may be scored, which are whole squares of this side."""
    patches = filter(image.may_be_scored, Window.of(image.shape).parts(choose_sizes(image, side, None).patch))
    with image.explaining():
        yield from run_each(runner, (partial(work, image.cut(patch), patch) for patch in patches))


def census_of(raster: Raster, runner: Runner) -> Census:
    chunks = raster.chunks or (1, 1)
    rows, columns = (-(-2048 // side) * side for side in chunks)
    written, unwritten = list[Window](), list[Window]()
    for part in Window.of(raster.shape).parts((rows, columns)):
        (unwritten if raster.is_unwritten(part) else written).append(part)
    census = Census()
    if unwritten:
        # They hold one value throughout.
        top, left, _, _ = unwritten[0]
        (fill,) = take_census(raster, Window(top, left, top + 1, left + 1))
        census[fill] = sum(part.area for part in unwritten)
    return reduce(add_census, run_each(runner, (partial(take_census, raster.cut(own), own) for own in written)), census)
