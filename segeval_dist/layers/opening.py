"""From an image as the campaign describes it to layers that are ready to read."""

from collections.abc import Mapping
from functools import partial

from segeval_dist.blocks.block import FURTHER, LINKS, SONAR, ZONES, LayerKey, Role
from segeval_dist.campaign import Campaign, ExpertSpec, ImageSpec, LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.formats import Opener
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.grid_choice import choose_grid
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legends import Meanings, refuse_shuffled_palettes
from segeval_dist.layers.overlaps import refuse_apart
from segeval_dist.layers.placing import place_points, place_polygons, place_raster
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.sources import RasterSource, Source, VectorSource
from segeval_dist.layers.vectors.features import Features
from segeval_dist.values import Value, folded

_FILE_KEYS = ("path", "layer", "encoding", "crs", "x", "y")


def layer_specs(image: ImageSpec) -> dict[LayerKey, LayerSpec]:
    specs: dict[LayerKey, LayerSpec] = {}
    for name, expert in image.present_experts.items():
        specs[LayerKey(Role.EXPERT, name)] = expert
        for role, part in expert.parts.items():
            own_file = {key: getattr(expert, key) for key in _FILE_KEYS} if part.path is None else {}
            specs[LayerKey(Role(role), name)] = part.model_copy(update=own_file)
    specs |= {LayerKey(Role.MODEL, name): spec for name, spec in image.predictions.items() if spec is not None}
    return specs | {key: spec for key, spec in ((SONAR, image.sonar), (ZONES, image.zones)) if spec}


def open_sources(campaign: Campaign, name: str, opener: Opener) -> dict[LayerKey, Source]:
    image = campaign.images[name]
    specs, sources = layer_specs(image), dict[LayerKey, Source]()
    opened = {key: opener.open_soon(spec, f"the {key} of image '{name}'", key != SONAR) for key, spec in specs.items()}
    for key, spec in specs.items():
        data = opened[key]()
        is_further = key.role in FURTHER
        if key.role is Role.SONAR or spec.probability:
            meanings = None
        elif key == ZONES:
            meanings = Meanings.of_zones(_zone_legend(data, spec))
        elif key.role in LINKS:
            meanings = Meanings.of_links()
        elif is_further:
            blank = _default_grade(campaign, image.present_experts[key.name]) if key.role is Role.GRADES else 0
            meanings = Meanings.of_grades(campaign, spec, blank)
        else:
            meanings = Meanings.of_classes(campaign, spec)
        if isinstance(data, Raster):
            source = RasterSource.of(data, spec, meanings)
            sources[key] = source.following(sources[LayerKey(Role.EXPERT, key.name)]) if is_further else source
        elif meanings is None or (data.is_points and key.role in (Role.MODEL, Role.ZONES)):
            raise InputError(
                f"{data.name}: the {key} must be a map, not points or a table. Only an expert can be those."
            )
        else:
            sources[key] = VectorSource.of(data, spec, meanings)
    by_index = (sources[key] for key in specs if key.role in (Role.MODEL, Role.EXPERT) and specs[key].classes is None)
    refuse_shuffled_palettes([s.raster for s in by_index if isinstance(s, RasterSource)], campaign.classes or ())
    return sources


def open_image(campaign: Campaign, name: str, opener: Opener, with_sonar: bool) -> Image:
    return place_image(campaign, name, open_sources(campaign, name, opener), with_sonar)[0]


def place_image(
    campaign: Campaign, name: str, sources: Mapping[LayerKey, Source], with_sonar: bool = False
) -> tuple[Image, Grid]:
    image = campaign.images[name]
    shared = {
        LayerKey(Role.EXPERT, expert)
        for expert, spec in image.present_experts.items()
        if spec.shared or (isinstance(spec.path, str) and spec.path in campaign.shared_paths)
    }
    grid = choose_grid(
        f"{campaign.source}: image '{name}'", image.grid or campaign.grid, sources, shared, campaign.tile
    )
    layers: dict[LayerKey, Layer] = {}
    sole_grades = {}
    for expert, spec in image.present_experts.items():
        grade = _default_grade(campaign, spec) or 1
        layers |= _place_expert(expert, sources, grid, grade)
        if LayerKey(Role.GRADES, expert) not in layers:
            sole_grades[expert] = grade
    classes = campaign.rules.classes or ()
    for key, source in sources.items():
        wanted = key.role is Role.MODEL and (model := image.predictions[key.name]) and model.probability
        if wanted and isinstance(source, RasterSource):
            layers[key] = place_raster(
                source, grid, partial(ProbabilityLayer, wanted=classes.index(wanted), classes=len(classes))
            )
        elif key.role in (Role.MODEL, Role.ZONES):
            layers[key] = _place(source, grid)
        elif key == SONAR and with_sonar and isinstance(source, RasterSource):
            layers[key] = place_raster(source, grid, DenseLayer)
    # Where there is no expert, a model without a map has nothing to be wrong about.
    models = tuple(model for model in campaign.models if image.present_experts or LayerKey(Role.MODEL, model) in layers)
    refuse_apart({key: layer for key, layer in layers.items() if key not in shared}, sources, grid)
    georef = grid.georef and grid.georef.shifted(*grid.extent[:2])
    return Image(name, grid.extent.shape, georef, models, layers, sole_grades, zone_names(image, sources)), grid


def _zone_legend(data: Raster | Features, spec: LayerSpec) -> Mapping[Value, str | None] | None:
    if spec.classes is not None or isinstance(data, Raster):
        return spec.classes
    values = data.values(spec.field) if len(data.numbers) else []
    return {value: str(value) for value in {folded(value): value for value in values if value is not None}.values()}


def zone_names(image: ImageSpec, sources: Mapping[LayerKey, Source]) -> dict[int, str] | None:
    if image.zones is None:
        return None
    source = sources[ZONES]
    meanings = source.meanings if isinstance(source, VectorSource) else Meanings.of_zones(image.zones.classes)
    return {code: name for name, code in meanings.names.items()}


def _default_grade(campaign: Campaign, expert: ExpertSpec) -> int:
    return campaign.grade_code(expert.default_grade) if expert.default_grade else 0


def _place(source: Source, grid: Grid) -> Layer:
    return place_raster(source, grid) if isinstance(source, RasterSource) else place_polygons(source, grid)


def _place_expert(name: str, sources: Mapping[LayerKey, Source], grid: Grid, grade: int) -> dict[LayerKey, Layer]:
    own = {key: source for key, source in sources.items() if key.name == name and key.role in (Role.EXPERT, *FURTHER)}
    expert_key, grades_key = LayerKey(Role.EXPERT, name), LayerKey(Role.GRADES, name)
    expert, grades = own[expert_key], own.get(grades_key)
    field = None
    if isinstance(expert, VectorSource) and isinstance(grades, VectorSource) and grades.features is expert.features:
        field = grades
        del own[grades_key]
    for key, source in own.items():
        if isinstance(source, VectorSource) and source.features.is_points:
            if len(own) > 1:
                raise InputError(
                    f"{source.name}: points take their grades from a `field` of their own, and no other layer."
                )
            return {key: place_points(source, grid, field or grade)}
    layers = {key: _place(source, grid) for key, source in own.items()}
    if field and isinstance(expert, VectorSource):
        layers[grades_key] = place_polygons(field, grid, expert)
    return layers
