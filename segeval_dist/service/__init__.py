"""Runs campaigns as Prefect flows."""

from segeval_dist.service.settings import configure_prefect

# Prefect reads its settings when it is first imported.
configure_prefect()
