"""The report's pictures: an overview of each image's errors, and crops of the worst places."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from segeval_dist.blocks.labels import NONE
from segeval_dist.campaign.writing import campaign_text
from segeval_dist.engine.checkpoints import Checkpoints, remembered
from segeval_dist.engine.plan import Plan, places_of
from segeval_dist.engine.runners import Runner, Start, run_each
from segeval_dist.engine.steps import Scored, tally_images
from segeval_dist.errors import SegevalError
from segeval_dist.layers.image import Image
from segeval_dist.layers.opener import Opener
from segeval_dist.measures import Tallies
from segeval_dist.measures.sketch import PLACE_SIDE, Place, Sketch
from segeval_dist.result.exhibits import LISTED_IMAGES, Exhibits
from segeval_dist.values import Json
from segeval_dist.views.crops import Crop, Panel
from segeval_dist.views.painting import paint_sketch
from segeval_dist.views.sampling import with_sonar
from segeval_dist.window import Window, step_for

MOST_PLACES, PLACES_PER_MODEL, DISPUTED_PLACES = 16, 6, 3
# Of all overviews together. At four bits each, they fit the report even if they do not compress.
OVERVIEW_PIXELS = 8_000_000

Sketches = dict[str, dict[str, Sketch]]  # by model, then by image


@dataclass
class Exhibitor:
    """Looks at a campaign that has been scored."""

    plan: Plan
    scored: Scored
    _sketches: Sketches | None = None
    _viewed: dict[str, Image] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._opener = Opener(places_of(self.plan.campaign, self.plan.checkpoints))
        self._at = {value: place for place, value in enumerate([*self.classes, NONE])}  # in the confusion matrix

    @property
    def classes(self) -> Mapping[int, str]:
        return self.scored.scorer.classes

    def exhibits(self, start: Start) -> Exhibits:
        """A failure to draw never costs the result: the report says what is missing."""
        campaign, exhibits = self.plan.campaign, Exhibits({"classes": list(self.classes)})
        if campaign.file:
            images = dict(islice(campaign.images.items(), LISTED_IMAGES))
            exhibits.index["campaign"] = campaign_text(campaign.model_copy(update={"images": images}))
            exhibits.index["file"] = campaign.source
        try:
            with start() as runner:
                exhibits.index["overviews"] = self._overviews(sketches := self.sketches(runner), exhibits)
                exhibits.index["spots"] = exhibits.keep_json(self._spots(sketches))
                exhibits.index["places"] = list(self._places(runner, exhibits))
        except SegevalError as error:
            exhibits.index["trouble"] = str(error)
        return exhibits

    def sketches(self, runner: Runner) -> Sketches:
        """Those of the scoring pass if it made any, and else from a pass of their own."""
        if self._sketches is None:
            tallies: list[Tallies] = [image.tallies for image in self.scored.scorer.images.values()]
            if self.classes and not self.plan.is_sketched:
                tallies = [own.tallies for own in tally_images(runner, self.plan.sketched(alone=True))]
            self._sketches = {model: {} for model in self.plan.campaign.models}
            for name, own in zip(self.plan.jobs, tallies, strict=True):
                for key, tally in own.items():
                    if isinstance(tally, Sketch) and self.classes:
                        self._sketches[key.model][name] = tally
        return self._sketches

    def worst(self, runner: Runner, count: int) -> Iterator[tuple[Crop, Place]]:
        """Each model's, the worst first."""
        for model, sketches in self.sketches(runner).items():
            places = [(place, name) for name, sketch in sketches.items() for place in sketch.places]
            for place, name in sorted(places, key=lambda own: -own[0].wrong)[:count]:
                yield self._crop(name, place.window, model), place

    def viewed(self, name: str) -> Image:
        if name not in self._viewed:
            self._viewed[name] = with_sonar(self.plan.jobs[name].image, self.plan.campaign, self._opener)
        return self._viewed[name]

    def _crop(self, name: str, window: Window, model: str | None) -> Crop:
        job = replace(self.plan.jobs[name], image=self.viewed(name)).only([model or ""])
        return Crop(job.image.cut(window), window, model, job.rules)

    def _overviews(self, sketches: Sketches, exhibits: Exhibits) -> Json:
        room = OVERVIEW_PIXELS // max(sum(map(len, sketches.values())), 1) + 1
        return {
            model: {
                name: exhibits.keep(paint_sketch(sketch.shares, step_for(sketch.shares.shape, room)))
                for name, sketch in own.items()
                if sketch.shares is not None
            }
            for model, own in sketches.items()
        }

    def _spots(self, sketches: Sketches) -> Json:
        """By model and image: the mistake's row and column in the matrix, its pixels there, and one of them."""
        return {
            model: {
                name: [
                    [self._at[drawn], self._at[predicted], *rest] for drawn, predicted, *rest in sketch.spots.tolist()
                ]
                for name, sketch in own.items()
            }
            for model, own in sketches.items()
        }

    def _places(self, runner: Runner, exhibits: Exhibits) -> Iterator[Json]:
        count = max(min(PLACES_PER_MODEL, MOST_PLACES // max(len(self.plan.campaign.models), 1)), 1)
        chosen = [(crop, place.share) for crop, place in self.worst(runner, count)] + self._disputed()
        draw = partial(_draw, self.plan.checkpoints, list(self.classes))
        drawn = run_each(runner, (partial(draw, crop) for crop, _ in chosen))
        for (crop, share), (panels, mistake) in zip(chosen, drawn, strict=True):
            (top, left, bottom, right), georef = crop.window, crop.image.georef
            row, column = (top + bottom) // 2, (left + right) // 2
            yield {
                "model": crop.model,
                "image": crop.image.name,
                "row": row,
                "column": column,
                "shape": list(crop.window.shape),
                "world": georef and list(georef.to_world(row + 0.5, column + 0.5)),
                "share": share,
                "mistake": mistake and [self._at[value] for value in mistake],
                "panels": [[role, name, exhibits.keep(picture)] for role, name, picture in panels],
            }

    def _disputed(self) -> list[tuple[Crop, float]]:
        crops: list[tuple[Crop, float]] = []
        for place in self.scored.document.get("experts", {}).get("disputed_places", ()):
            name, shape = place["image"], self.plan.jobs[place["image"]].image.shape
            top, left = (
                max(min(place[axis] + (place["size"] - PLACE_SIDE) // 2, side - PLACE_SIDE), 0)
                for axis, side in zip(("row", "column"), shape, strict=True)
            )
            window = Window.of((PLACE_SIDE, PLACE_SIDE)).shifted(top, left).overlap(Window.of(shape))
            is_new = not any(own.image.name == name and own.window.overlap(window).area for own, _ in crops)
            if is_new and len(crops) < DISPUTED_PLACES:
                crops.append((self._crop(name, window, None), place["disagreement"]))
        return crops


def _draw(checkpoints: Checkpoints | None, classes: list[int], crop: Crop) -> tuple[list[Panel], list[int] | None]:
    return remembered(checkpoints, [crop, classes], lambda: (crop.panels(classes), crop.commonest_mistake()))
