"""Runs campaigns as Prefect flows: recorded, gated and on a schedule."""

from segeval_dist.service.prefect_settings import configure_prefect

# Prefect reads its settings when it is first imported.
configure_prefect()
