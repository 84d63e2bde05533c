"""The defaults that Prefect gets unless the user has chosen otherwise."""

import os

from segeval_dist.environment import made_home

_PREFECT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Creating a new temporary server's database can outlast Prefect's own limit of 20 s.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


def configure_prefect() -> None:
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def configure_command(console_level: str) -> None:
    """For our own commands, which keep Prefect's state with ours."""
    if "PREFECT_HOME" not in os.environ:
        (made_home() / "prefect").mkdir(exist_ok=True)
        os.environ["PREFECT_HOME"] = str(made_home() / "prefect")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", console_level)
