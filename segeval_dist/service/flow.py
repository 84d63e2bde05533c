"""The steps of `evaluate` as a Prefect flow. A Prefect task is a stage or some mosaics; Dask does the blocks."""

import re
import sys
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal

from httpx import HTTPError
from prefect import flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run, task_run
from prefect.utilities.annotations import quote

from segeval_dist.campaign.sections import as_data
from segeval_dist.engine.checkpoints import Checkpoints
from segeval_dist.engine.plan import Plan, make_plan
from segeval_dist.engine.progress import progress_bar
from segeval_dist.engine.reduction import tally_image
from segeval_dist.engine.regions import Region
from segeval_dist.engine.runners import Runner, open_runner
from segeval_dist.engine.steps import images_at_once
from segeval_dist.environment import checkpoint_bytes, checkpoint_place
from segeval_dist.errors import InputError, RunError, SegevalError
from segeval_dist.history import History
from segeval_dist.history.writing import Entry, as_json, digest_of
from segeval_dist.layers.stores import store_at
from segeval_dist.result import Result
from segeval_dist.result.exhibits import Exhibits
from segeval_dist.result.files import check_writable
from segeval_dist.result.outputs.folder import write_result
from segeval_dist.service.judging import judge_and_keep
from segeval_dist.service.recording import Recording, recorded
from segeval_dist.values import Json
from segeval_dist.views.exhibiting import Exhibitor
from segeval_dist.views.maps import write_maps
from segeval_dist.views.overviews import make_overviews

# A task costs Prefect more than a small image costs to score, so beyond a few tasks the images share them.
FEW_TASKS, MOST_IMAGES_A_TASK = 64, 16


class Reduced:
    """Prefect would walk through a tuple's whole result in search of its own futures."""

    def __init__(self, document: Json, exhibits: Exhibits, exhibitor: Exhibitor) -> None:
        self.document, self.exhibits, self.exhibitor = document, exhibits, exhibitor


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


def _whole(value: object) -> Any:
    """Keeps Prefect from walking through every chunk of a plan in search of its own futures."""
    return quote(value)


@task(name="plan", **_STEP)
def plan_campaign(run: Recording, block: int | None, checkpoints: Checkpoints) -> Plan:
    checkpoints.prepare()
    plan = make_plan(run.campaign, block, checkpoints).sketched()
    run.pixels = plan.pixels
    run.entry.note(settings=as_json(as_data(plan.campaign)), inputs=as_json(plan.inputs()))
    return plan


def _tally_name() -> str:
    first, *others = task_run.parameters["images"]
    return f"tally {first} and {len(others)} more" if others else f"tally {first}"


@task(name="tally", task_run_name=_tally_name, **_STEP)
def tally_mosaics(images: list[str], plan: Plan, runner: Runner, advance: Callable[[int], None]) -> list[Region]:
    regions = []
    for image in images:
        if task_run.run_count > 1:
            # The failure may have been a layer that was rewritten, so look at the stores afresh.
            plan.refresh(image)
        regions.append(tally_image(runner, plan.jobs[image], advance))
        # A writer that keeps behind our reads would otherwise go unseen, and half of its work be scored.
        plan.jobs[image].image.confirm()
    return regions


@task(name="reduce", **_STEP)
def reduce_mosaics(run: Recording, plan: Plan, regions: list[Region], runner: Runner) -> Reduced:
    """Score, judge and record."""
    entry = run.entry
    scored, document = judge_and_keep(entry, plan, regions)
    exhibits = (exhibitor := Exhibitor(plan, scored)).exhibits(lambda: nullcontext(runner))
    entry.keep(exhibits.contents.values())
    entry.note(exhibits=as_json(exhibits.index))
    return Reduced(document, exhibits, exhibitor)


@task(name="publish", **_STEP)
def publish(result: Result, name: str, write: Callable[[], None] | None) -> None:
    if write is not None:
        write()
    key = "-".join(["segeval", *re.findall("[a-z0-9]+", name.lower())])
    try:
        create_markdown_artifact(result.summary.markdown(), key=key, description="Scores of a segeval run")
    except HTTPError as error:
        _warn(f"The summary did not reach Prefect ({type(error).__name__}).")


# It runs within `publish`, which is what is tried again.
@task(name="maps", cache_policy=NO_CACHE, persist_result=False)
def draw_maps(exhibitor: Exhibitor, runner: Runner, kind: str, folder: Path) -> None:
    write_maps(lambda: nullcontext(runner), exhibitor, folder, kind)


@flow(name="segeval", persist_result=False)
def run_campaign(
    campaign: str,
    out: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    block: int | None = None,
    checkpoints: str | None = None,
    maps: Literal["cog", "zarr"] | None = None,
) -> Result:
    """Score the campaign in this file, record the run, write its outputs into `out`, and fail if a gate does."""
    with recorded(campaign, flow_run.id, _warn) as run, ExitStack() as stack:
        if out is not None:
            check_writable(Path(out))
        kept = Checkpoints.at(store_at(checkpoint_place(checkpoints), run.campaign.places))
        room = checkpoint_bytes()
        plan = plan_campaign(_whole(run), block, _whole(kept))
        stack.callback(_prune, kept, room)
        runner = stack.enter_context(open_runner(None, workers, scheduler))
        plan = plan.fitted(runner.thread_bytes)
        regions = _tally_all(run, plan, runner)
        if trouble := max(region.trouble for region in regions):
            _warn(f"Some checkpoints were not kept, so the next run will do their work again. {trouble}")
        reduced = reduce_mosaics(_whole(run), _whole(plan), _whole(regions), _whole(runner))
        result, exhibitor = Result(reduced.document, reduced.exhibits), reduced.exhibitor
        draw = None if maps is None else partial(draw_maps, _whole(exhibitor), _whole(runner), maps)
        write = None
        if out is not None:
            write = partial(write_result, Path(out), reduced.document, reduced.exhibits, plan.input_paths(), draw)
        try:
            publish(result, run.entry.campaign, write)
        except (InputError, RunError) as error:
            raise type(error)(f"{error} The scores are kept: `segeval show {run.entry.id}` gives them.") from None
        if plan.campaign.overviews:
            _keep_overviews(run.entry, exhibitor, runner)
        result.check_gates()
        return result


def _keep_overviews(entry: Entry, exhibitor: Exhibitor, runner: Runner) -> None:
    """They are for the viewer alone, so a sonar that cannot be read does not fail the run."""

    def keep(content: bytes) -> str:
        entry.keep([content])
        return digest_of(content)

    history = History(entry.database)
    earlier = next((own.overviews for own in history.runs(entry.campaign, 10, scored=True) if own.overviews), None)
    try:
        entry.note(overviews=as_json(make_overviews(runner, exhibitor, history.document(earlier) or {}, keep)))
    except SegevalError as error:
        _warn(f"The map viewer will show this run only from close by. {error}")


def _tally_all(run: Recording, plan: Plan, runner: Runner) -> list[Region]:
    with progress_bar(plan.pixels) as show:

        def advance(pixels: int) -> None:
            show(pixels)
            run.advance(pixels)

        names, regions, running = list(plan.jobs), list[Region](), deque[Any]()
        size = min(-(-len(names) // FEW_TASKS), MOST_IMAGES_A_TASK)
        for first in range(0, len(names), size):
            images = names[first : first + size]
            running.append(tally_mosaics.submit(images, _whole(plan), _whole(runner), advance))
            if len(running) >= images_at_once(runner):
                regions += running.popleft().result()
        return regions + [region for future in running for region in future.result()]


def _prune(checkpoints: Checkpoints, room: int) -> None:
    try:
        checkpoints.prune(room)
    except SegevalError as error:
        _warn(f"Old checkpoints were not removed. {error}")


def _warn(message: str) -> None:
    """To Prefect's log, and to whoever started the run."""
    get_run_logger().warning("%s", message)
    print(f"segeval: {message}", file=sys.stderr)
