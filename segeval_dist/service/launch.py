"""Runs the flow from the command line."""

from contextlib import ExitStack
from typing import Any

from segeval_dist.campaign import Campaign
from segeval_dist.engine.support import check_request
from segeval_dist.errors import GateFailed
from segeval_dist.result import Result
from segeval_dist.service.prefect_settings import configure_command
from segeval_dist.service.recording import Warn, recording_refusals


def launch(campaign: str, parameters: dict[str, Any], say: Warn) -> Result:
    """A failed gate fails the flow run, but is no error here: the result says so."""
    with ExitStack() as stack:
        with recording_refusals(campaign, say):
            # A mistyped campaign is reported at once, not after a Prefect server has started.
            check_request(Campaign.load(campaign))
            # The command reports failures itself.
            configure_command(console_level="CRITICAL")
            from segeval_dist.service.server import prefect_server

            say("Running the Prefect flow…")
            stack.enter_context(prefect_server())
        from segeval_dist.service.flow import run_campaign

        try:
            result = run_campaign(campaign, **parameters)
        except GateFailed as error:
            result = error.result
        assert isinstance(result, Result)
        return result
