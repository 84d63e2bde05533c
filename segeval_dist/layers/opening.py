"""From an image as the campaign describes it to layers that are ready to read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from segeval_dist.blocks.block import FURTHER, LINKS, SONAR, ZONES, LayerKey, Role
from segeval_dist.campaign import Campaign, ExpertSpec, ImageSpec, LayerSpec
from segeval_dist.errors import InputError
from segeval_dist.layers.background import with_background
from segeval_dist.layers.clashes import checked_together
from segeval_dist.layers.declared_names import Namer
from segeval_dist.layers.dense_layer import DenseLayer, ProbabilityLayer
from segeval_dist.layers.grid import Grid
from segeval_dist.layers.grid_choice import choose_grid
from segeval_dist.layers.image import Image
from segeval_dist.layers.layer import Layer
from segeval_dist.layers.legends import Meanings
from segeval_dist.layers.opener import Opened, Opener, Tiles
from segeval_dist.layers.overlaps import refuse_apart, refuse_unknown_row_order
from segeval_dist.layers.placing import place, place_amounts, place_points, place_polygons
from segeval_dist.layers.rasters.raster import Raster
from segeval_dist.layers.sources import Gridded, RasterSource, Source, VectorSource, rasters_of
from segeval_dist.layers.spelling import distinct_names
from segeval_dist.layers.strays import extents_of, far_features, refuse_far
from segeval_dist.layers.tiling import tiled_source
from segeval_dist.layers.vectors.features import Features
from segeval_dist.layers.vectors.point_layer import PointLayer
from segeval_dist.layers.vectors.polygon_layer import PolygonLayer
from segeval_dist.values import Value
from segeval_dist.window import Window

_FILE_KEYS = ("path", "layer", "encoding", "crs", "datum_shift", "x", "y")

Sources = Mapping[LayerKey, Source]


class PlacedImage(NamedTuple):
    image: Image
    grid: Grid
    sources: Sources

    @property
    def maps(self) -> list[Source]:
        return _maps(self.sources)

    @property
    def map_windows(self) -> list[Window]:
        """The rectangle that each prediction covers, in the image."""
        models = (source for key, source in self.sources.items() if key.role is Role.MODEL)
        return [self.grid.footprint(source).within(self.grid.extent) for source in models]


def layer_specs(image: ImageSpec) -> dict[LayerKey, LayerSpec]:
    specs: dict[LayerKey, LayerSpec] = {}
    for name, expert in image.present_experts.items():
        specs[LayerKey(Role.EXPERT, name)] = expert
        for role, part in expert.parts.items():
            own_file = {key: getattr(expert, key) for key in _FILE_KEYS} if part.path is None else {}
            specs[LayerKey(Role(role), name)] = part.model_copy(update=own_file)
    specs |= {LayerKey(Role.MODEL, name): spec for name, spec in image.predictions.items() if spec is not None}
    return specs | {key: spec for key, spec in ((SONAR, image.sonar), (ZONES, image.zones)) if spec}


def open_image(campaign: Campaign, name: str, opener: Opener, with_sonar: bool) -> PlacedImage:
    return place_image(campaign, name, open_sources(campaign, name, opener), with_sonar)


def open_sources(campaign: Campaign, name: str, opener: Opener) -> Sources:
    image = campaign.images[name]
    specs, sources = layer_specs(image), dict[LayerKey, Source]()
    opened = {key: opener.open_soon(spec, f"the {key} of image '{name}'", key != SONAR) for key, spec in specs.items()}
    for key, spec in specs.items():
        data = opened[key]()
        meanings = _meanings(campaign, image, key, spec, data)
        if isinstance(data, Features) and (
            meanings is None or (data.is_points and key.role in (Role.MODEL, Role.ZONES))
        ):
            raise InputError(
                f"{data.name}: the {key} must be a map, not points or a table. Only an expert can be those."
            )
        source = open_source(data, spec, meanings)
        if spec.probability:
            _refuse_other_band(campaign, source, spec.probability)
        if key.role in FURTHER and isinstance(source, RasterSource):
            source = source.following(sources[LayerKey(Role.EXPERT, key.name)])
        sources[key] = source
    return checked_together(campaign, specs, sources)


def open_source(data: Opened, spec: LayerSpec, meanings: Meanings | None) -> Source:
    """The sonar and a probability map hold amounts, and have no meanings."""
    if isinstance(data, Raster):
        return RasterSource.of(data, spec, meanings)
    if isinstance(data, Tiles):
        return tiled_source(data, spec, meanings)
    if meanings is None:
        raise InputError(f"{data.name}: a probability map must be a raster.")
    return VectorSource.of(data, spec, meanings)


def _meanings(campaign: Campaign, image: ImageSpec, key: LayerKey, spec: LayerSpec, data: Opened) -> Meanings | None:
    if key.role is Role.SONAR or spec.probability:
        return None
    if key == ZONES:
        return Meanings.of_zones(_zone_legend(data, spec))
    if key.role in LINKS:
        return Meanings.of_links()
    if key.role in FURTHER:
        blank = _default_grade(campaign, image.present_experts[key.name]) if key.role is Role.GRADES else 0
        return Meanings.of_grades(campaign, spec, blank)
    return Meanings.of_classes(campaign, spec)


def _refuse_other_band(campaign: Campaign, source: Source, wanted: str) -> None:
    namer, wanted_code = Namer.of(campaign), list((campaign.classes or {}).values()).index(wanted) + 1
    for raster in (tile.raster for tile in rasters_of(source)):
        for name in filter(None, raster.band_names):
            if namer.code_of_band(name) not in (None, wanted_code):
                raise InputError(
                    f"{raster.name}: the band that is read as the probability of '{wanted}' is named '{name}'. Correct "
                    "`band` or `probability`."
                )


def place_image(
    campaign: Campaign, name: str, sources: Sources, with_sonar: bool = False, grid: Grid | None = None
) -> PlacedImage:
    """Put an image's sources on a grid: the given one, or else the one that the campaign chooses."""
    spec = campaign.images[name]
    experts = {LayerKey(Role.EXPERT, expert): layer for expert, layer in spec.present_experts.items()}
    shared = {key for key, layer in experts.items() if campaign.is_shared(layer)}
    kept_whole = {key for key in shared if campaign.is_first_to_use(name, key.name)}
    _refuse_strays(sources, [key for key in experts if key not in shared])
    if grid is None:
        label, wanted = f"{campaign.source}: image '{name}'", spec.grid or campaign.grid
        has_background = any(expert.background for expert in experts.values())
        grid = choose_grid(label, wanted, sources, shared, kept_whole, has_background, campaign.tile)
    refuse_unknown_row_order(sources)
    layers: dict[LayerKey, Layer] = {}
    sole_grades = {}
    for key, expert in experts.items():
        grade = _default_grade(campaign, expert) or 1
        layers |= _place_expert(key.name, sources, grid, grade)
        if LayerKey(Role.GRADES, key.name) not in layers:
            sole_grades[key.name] = grade
    layers |= _place_others(campaign, spec, sources, grid, with_sonar)
    # Where there is no expert, a model without a map has nothing to be wrong about.
    models = tuple(model for model in campaign.models if experts or LayerKey(Role.MODEL, model) in layers)
    refuse_apart({key: layer for key, layer in layers.items() if key not in shared}, sources, grid)
    georef = grid.georef and grid.georef.shifted(*grid.extent[:2])
    placed = PlacedImage(
        Image(name, grid.extent.shape, georef, models, layers, sole_grades, zone_names(spec, sources)), grid, sources
    )
    for key, expert in experts.items():
        if expert.background is not None:
            layers |= _with_background(campaign, key, expert, placed)
        elif isinstance(points := layers[key], PointLayer):
            points.about["beyond_maps"] = points.count_outside(placed.map_windows)
    return placed


def without_other_ground(campaign: Campaign, placed: PlacedImage, roles: Collection[Role]) -> PlacedImage:
    """The image on only the part of its grid that its layers of these roles cover, if it shares labels.

    A new map must cover no more, or the labels of other images would seem to be this one's to classify.
    """
    image, grid, sources = placed
    own_sources = [source for key, source in sources.items() if key.role in roles]
    if not own_sources or not campaign.shares_labels(image.name):
        return placed
    own_ground = reduce(Window.hull, map(grid.footprint, own_sources))
    return place_image(campaign, image.name, sources, image.has_sonar, grid.cut_to(own_ground))


def _maps(sources: Sources) -> list[Source]:
    """What a point or a polygon of an expert's is expected to lie on."""
    return [
        source
        for key, source in sources.items()
        if key.role in (Role.MODEL, Role.SONAR) or (key.role is Role.EXPERT and not isinstance(source, VectorSource))
    ]


def _refuse_strays(sources: Sources, experts: list[LayerKey]) -> None:
    """This comes before the grid, which would grow to cover them."""
    for source in (sources[key] for key in experts):
        if isinstance(source, VectorSource):
            extents = extents_of(_maps(sources))
            refuse_far(source, far_features(source, extents), extents)


def _place_others(
    campaign: Campaign, spec: ImageSpec, sources: Sources, grid: Grid, with_sonar: bool
) -> dict[LayerKey, Layer]:
    """The layers that are not an expert's."""
    layers: dict[LayerKey, Layer] = {}
    classes = list((campaign.classes or {}).values())
    for key, source in sources.items():
        wanted = key.role is Role.MODEL and (model := spec.predictions[key.name]) and model.probability
        if wanted and isinstance(source, Gridded):
            make = partial(ProbabilityLayer, wanted=classes.index(wanted), classes=len(classes))
            layers[key] = place_amounts(source, grid, make, is_probability=True)
        elif key.role in (Role.MODEL, Role.ZONES):
            layers[key] = place(source, grid)
        elif key == SONAR and with_sonar and isinstance(source, Gridded):
            layers[key] = place_amounts(source, grid, DenseLayer)
    return layers


def _with_background(
    campaign: Campaign, key: LayerKey, expert: ExpertSpec, placed: PlacedImage
) -> dict[LayerKey, Layer]:
    """The expert's layers that a `background` changes."""
    layers, (_, grid, sources) = placed.image.layers, placed
    if isinstance(layers[key], PointLayer):
        raise InputError(f"{layers[key].name}: points say nothing of the pixels between them. Remove `background`.")
    ground = {other: layer for other, layer in layers.items() if other.role is Role.MODEL}
    if isinstance(sonar := sources.get(SONAR), Gridded):
        ground = {SONAR: layers.get(SONAR) or place_amounts(sonar, grid, DenseLayer)}
    code = list((campaign.classes or {}).values()).index(expert.background or "") + 1
    changed: dict[LayerKey, Layer] = {key: with_background(layers[key], sources[key], grid, code, ground)}
    grades_key = LayerKey(Role.GRADES, key.name)
    if isinstance(grades := layers.get(grades_key), PolygonLayer) and not grades.blank:
        # Polygons cannot grade what lies between them, so that is at the first grade.
        changed[grades_key] = replace(grades, blank=1)
    return changed


def _zone_legend(data: Opened, spec: LayerSpec) -> Mapping[Value, str | None] | None:
    if spec.classes is not None or not isinstance(data, Features):
        return spec.classes
    values = data.values(spec.field) if len(data.numbers) else []
    return {name: str(name) for name in distinct_names(value for value in values if value is not None)}


def zone_names(image: ImageSpec, sources: Mapping[LayerKey, Source]) -> dict[int, str] | None:
    if image.zones is None:
        return None
    source = sources[ZONES]
    meanings = source.meanings if isinstance(source, VectorSource) else Meanings.of_zones(image.zones.classes)
    return {code: name for name, code in meanings.names.items()}


def _default_grade(campaign: Campaign, expert: ExpertSpec) -> int:
    return campaign.grade_code(expert.default_grade) if expert.default_grade else 0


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
    layers = {key: place(source, grid) for key, source in own.items()}
    if field and isinstance(expert, VectorSource):
        layers[grades_key] = place_polygons(field, grid, expert)
    return layers
