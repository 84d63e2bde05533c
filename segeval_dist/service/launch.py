"""Runs the flow from the command line, on the user's Prefect server or on a temporary one."""

from segeval_dist.errors import RunError
from segeval_dist.result import Result
from segeval_dist.service.settings import configure_command


def launch(campaign: str, out: str | None, workers: int | None, scheduler: str | None, block: int | None) -> Result:
    configure_command()
    from segeval_dist.service.flow import run_campaign

    _check_server()
    return run_campaign(campaign, out, workers, scheduler, block)


def _check_server() -> None:
    from httpx import URL
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    if address := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise RunError(
                    f"The Prefect server at {URL(address).copy_with(userinfo=b'')} does not answer "
                    f"({type(error).__name__}). Start it, or unset PREFECT_API_URL to run without one."
                )
