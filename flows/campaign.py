"""The entry point that Prefect deployments name: `flows/campaign.py:run_campaign`."""

from segeval_dist.service.flow import run_campaign

__all__ = ["run_campaign"]
