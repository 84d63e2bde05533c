"""From an image as the campaign describes it to layers that are ready to read. No pixel is read here."""

from pathlib import Path

from segeval_dist.blocks.block import LayerKey, Role
from segeval_dist.campaign import Campaign, LayerSpec
from segeval_dist.errors import InputError, shape_text
from segeval_dist.layers.arrays import ArrayRaster
from segeval_dist.layers.grid import Grid, Placed
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legends import class_legend, grade_legend
from segeval_dist.layers.raster import Raster
from segeval_dist.layers.s3 import S3Store
from segeval_dist.layers.stores import LocalStore
from segeval_dist.layers.zarr_raster import ZarrRaster


def open_image(campaign: Campaign, name: str) -> Image:
    image = campaign.images[name]
    specs: dict[LayerKey, LayerSpec] = {}
    for expert, spec in image.present_experts.items():
        parts = {Role.EXPERT: spec, Role.GRADES: spec.grades, Role.BOUNDARY_GRADES: spec.boundary_grades}
        specs |= {LayerKey(role, expert): part for role, part in parts.items() if part is not None}
    specs |= {LayerKey(Role.MODEL, model): part for model, part in image.predictions.items() if part is not None}

    placed: dict[LayerKey, Placed] = {}
    for key, part in specs.items():
        raster = open_raster(part, campaign.folder, f"the {key.role} '{key.name}' of image '{name}'")
        owner = None if key.role is Role.MODEL else placed.get(LayerKey(Role.EXPERT, key.name))
        inherited = owner.offset if owner and owner.raster.shape == raster.shape else None
        placed[key] = Placed(raster, part.offset or inherited)

    experts, predictions = ([placed[key] for key in placed if key.role is role] for role in (Role.EXPERT, Role.MODEL))
    sonar = []
    if image.sonar is not None:
        sonar = [Placed(open_raster(image.sonar, campaign.folder, f"the sonar of image '{name}'"), image.sonar.offset)]
    grid = Grid.choose(experts, sonar, predictions, campaign.tile)
    defaults = {
        expert: campaign.grade_code(spec.default_grade) if spec.default_grade else 0
        for expert, spec in image.present_experts.items()
    }
    layers = {}
    for key, layer in placed.items():
        if key.role in (Role.MODEL, Role.EXPERT):
            legend = class_legend(campaign, specs[key], layer.raster)
        else:
            blank = defaults[key.name] if key.role is Role.GRADES else 0
            legend = grade_legend(campaign, specs[key], layer.raster, blank)
        layers[key] = Layer(layer.raster, legend, *grid.locate(layer))
    sole_grades = {expert: defaults[expert] or 1 for expert, spec in image.present_experts.items() if not spec.grades}
    return Image(name, grid.extent.shape, campaign.models, layers, sole_grades)


def open_raster(spec: LayerSpec, folder: Path, description: str) -> Raster:
    raster: Raster
    if not isinstance(spec.path, str):
        if len(spec.path.shape) != 2:
            raise InputError(f"{description}: its shape is {shape_text(spec.path.shape)}. A layer has two axes.")
        raster = ArrayRaster.open(spec.path, description)
    elif spec.path.startswith("s3://"):
        raster = ZarrRaster.open(S3Store(spec.path.rstrip("/")))
    else:
        path = folder / Path(spec.path).expanduser()
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Correct the path of {description}.")
        raster = ZarrRaster.open(LocalStore(str(path)))
    if raster.dtype.kind not in "biuf" or not all(raster.shape):
        raise InputError(
            f"{raster.name}: it holds {shape_text(raster.shape)} values of type {raster.dtype}. "
            "A layer needs at least one pixel, and whole numbers."
        )
    return raster
