"""`evaluate`: a campaign scored, with no stored state."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segeval_dist.campaign import Campaign
from segeval_dist.engine.plan import Plan, make_plan
from segeval_dist.engine.progress import progress_bar
from segeval_dist.engine.runners import Runner, open_runner
from segeval_dist.engine.steps import Scored, reduce_images, tally_images
from segeval_dist.result import Result
from segeval_dist.result.exhibits import Exhibits

if TYPE_CHECKING:
    from distributed import Client

    from segeval_dist.views.exhibiting import Exhibitor


def evaluate(
    campaign: Campaign | str | os.PathLike[str],
    *,
    workers: int | None = None,
    client: Client | str | None = None,
    block: int | None = None,
    pictures: bool = False,
) -> Result:
    """Score a campaign, given as a `Campaign` or the path of its file.

    It runs on `workers` local cores (all by default), or on an existing Dask `client` or scheduler address.
    `block` is the side of a block in pixels, and changes no score. `pictures` finds where the models are wrong in the
    same pass; without it, `Result.write` and the plots of errors read files again, and show nothing of arrays.
    """
    plan = make_plan(campaign if isinstance(campaign, Campaign) else Campaign.load(campaign), block)
    plan = plan.sketched() if pictures else plan
    with open_runner(plan.values, workers, client) as runner, progress_bar(plan.pixels) as advance:
        plan = plan.fitted(runner.thread_bytes)
        regions = tally_images(runner, plan, advance)
    scored = reduce_images(plan, regions)
    # A result that could look at its arrays again would keep them in memory.
    is_of_files = all(layer.is_of_files for image in plan.campaign.images.values() for layer in image.layers())
    return Result(scored.judged(), LiveSource(plan, scored, workers, client) if pictures or is_of_files else None)


@dataclass
class LiveSource:
    """A result's way back to its layers."""

    plan: Plan
    scored: Scored
    workers: int | None
    client: Any
    _exhibitor: Exhibitor | None = None

    @property
    def exhibitor(self) -> Exhibitor:
        from segeval_dist.views.exhibiting import Exhibitor

        self._exhibitor = self._exhibitor or Exhibitor(self.plan, self.scored)
        return self._exhibitor

    def runner(self) -> AbstractContextManager[Runner]:
        return open_runner(self.plan.values, self.workers, self.client)

    def exhibits(self) -> Exhibits:
        return self.exhibitor.exhibits(self.runner)

    def input_paths(self) -> set[str]:
        return self.plan.input_paths()

    def write_maps(self, folder: Path, kind: str) -> None:
        from segeval_dist.views.maps import write_maps

        write_maps(self.runner, self.exhibitor, folder, kind)
