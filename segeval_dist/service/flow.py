"""The steps of `evaluate` as a Prefect flow. A Prefect task is a stage or a mosaic; Dask does the blocks."""

import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.utilities.annotations import quote

from segeval_dist.campaign import Campaign
from segeval_dist.engine.plan import Plan, make_plan
from segeval_dist.engine.progress import progress_bar
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.regions import Region
from segeval_dist.engine.runners import Runner, open_runner
from segeval_dist.engine.steps import images_at_once, reduce_images
from segeval_dist.errors import RunError
from segeval_dist.result import Result
from segeval_dist.result.files import check_writable


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    """Bad input fails at once; only a store or the cluster can recover."""
    return isinstance(state.data, RunError) and state.data.may_pass


# Prefect must neither cache nor store results: a plan is a snapshot of files that change.
_STEP: dict[str, Any] = {
    "retries": 2,
    "retry_delay_seconds": [2, 10],
    "retry_condition_fn": _may_pass,
    "cache_policy": NO_CACHE,
    "persist_result": False,
}


@task(name="plan", **_STEP)
def plan_campaign(campaign: str, block: int | None) -> Plan:
    return make_plan(Campaign.load(campaign), block)


@task(name="tally", task_run_name="tally {image}", **_STEP)
def tally_mosaic(image: str, plan: Plan, runner: Runner, advance: Callable[[int], None]) -> Region:
    if task_run.run_count > 1:
        # The failure may have been a layer that was rewritten, so look at the stores afresh.
        plan.refresh(image)
    return tally_image(runner, plan.jobs[image], advance)


@task(name="reduce", **_STEP)
def reduce_mosaics(plan: Plan, regions: list[Region]) -> Result:
    return reduce_images(plan, regions)


@task(name="publish", **_STEP)
def publish(result: Result, name: str, out: str | None) -> None:
    if out is not None:
        result.write(out)
    key = "-".join(["segeval", *re.findall("[a-z0-9]+", name.lower())])
    create_markdown_artifact(result.summary.markdown(), key=key, description="Scores of a segeval run")


@flow(name="segeval", persist_result=False)
def run_campaign(
    campaign: str,
    out: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    block: int | None = None,
) -> Result:
    """Score the campaign in this file, publish a summary, and write `result.json` into `out`."""
    if out is not None:
        check_writable(Path(out))
    plan = plan_campaign(campaign, block)
    # `quote` keeps Prefect from walking through every chunk of the plan in search of its own futures.
    quoted: Any = quote(plan)
    with open_runner(None, workers, scheduler) as runner, progress_bar(plan.pixels) as advance:
        regions = []
        running: deque[Any] = deque()
        for image in list(plan.jobs):
            running.append(tally_mosaic.submit(image, quoted, quote(runner), advance))  # type: ignore[call-overload]
            if len(running) >= images_at_once(runner):
                regions.append(running.popleft().result())
        regions += [future.result() for future in running]
    result: Result = reduce_mosaics(quoted, quote(regions))  # type: ignore[call-overload]
    publish(result, plan.campaign.name, out)
    return result
