"""The flow as a Prefect deployment. Its entry point is a module, so the installed package is all that it needs."""

import os
import re
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from prefect import serve
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from segeval_dist.campaign import Campaign
from segeval_dist.environment import home
from segeval_dist.errors import InputError
from segeval_dist.history.writing import digest_of, file_text
from segeval_dist.service.flow import run_campaign
from segeval_dist.service.server import prefect_server, users_server
from segeval_dist.version import __version__

Schedule = CronSchedule | IntervalSchedule

# A run that falls due while the last is at work is dropped, not queued: the next one will see all that has changed.
ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def parse_schedule(cron: str | None, every: timedelta | None, timezone: str) -> Schedule:
    if timezone not in available_timezones():
        raise InputError(f"'{timezone}' is not a time zone. Write it as Europe/Paris or UTC.")
    try:
        if every is not None:
            return IntervalSchedule(interval=every, timezone=timezone)
        # Prefect accepts 30 February, and then never runs.
        if day := re.match(r"\s*\S+\s+\S+\s+(\d+)\s+(\d+)\s+\*", cron or ""):
            date(2000, int(day[2]), int(day[1]))
        return CronSchedule(cron=cron or "", timezone=timezone)
    except ValueError, OverflowError:
        mend = "For 02:00 each night, write --cron '0 2 * * *'"
        raise InputError(f"'{cron or every or 0}' is not a schedule. {mend}.") from None


def serve_here(campaign: Campaign, schedule: Schedule, parameters: dict[str, Any], say: Callable[[str], None]) -> None:
    """Until the process is stopped, which pauses the schedule."""
    # Each run is a process of its own, in another folder.
    os.environ["SEGEVAL_HOME"] = str(home())
    with prefect_server(schedules=True):
        deployment = _deployment(campaign, schedule, parameters, None)
        say(f"Serving the deployment {run_campaign.name}/{deployment.name}. Stop it with Ctrl-C.")
        serve(deployment, print_starting_message=False)


def deploy(campaign: Campaign, schedule: Schedule, parameters: dict[str, Any], pool: str) -> str:
    """For the workers of a pool to run. Returns the deployment's name."""
    if not users_server():
        raise InputError("A work pool needs a Prefect server. Set PREFECT_API_URL, or leave out --pool.")
    with prefect_server(), get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            start = "`prefect worker start --pool NAME --type process` creates one"
            raise InputError(f"The Prefect server has no work pool '{pool}'. {start}.") from None
        deployment = _deployment(campaign, schedule, parameters, pool)
        deployment.apply()
    return f"{run_campaign.name}/{deployment.name}"


def remove(campaign: Campaign) -> str:
    name = f"{run_campaign.name}/{_name(campaign)}"
    with prefect_server(), get_client(sync_client=True) as client:
        try:
            client.delete_deployment(client.read_deployment_by_name(name).id)
        except ObjectNotFound:
            raise InputError(f"There is no deployment {name}. Check PREFECT_API_URL.") from None
    return name


def _deployment(campaign: Campaign, schedule: Schedule, parameters: dict[str, Any], pool: str | None) -> Any:
    return run_campaign.to_deployment(
        _name(campaign),
        schedules=[schedule],
        paused=False,
        concurrency_limit=ONE_AT_A_TIME,
        parameters={"campaign": campaign.source, **parameters},
        version=__version__,
        work_pool_name=pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _name(campaign: Campaign) -> str:
    """Prefect refuses some characters. Campaigns that differ only in those, or only in their folder, stay apart."""
    plain = "-".join(re.findall(r"[\w-]+", campaign.name))
    identity = campaign.given_name or file_text(Path(campaign.source))
    return plain if plain == identity else f"{plain}-{digest_of(identity.encode())[:6]}".lstrip("-")
