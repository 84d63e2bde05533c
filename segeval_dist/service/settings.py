"""Where state lives, and the defaults that Prefect gets unless the user has chosen otherwise."""

import os
from pathlib import Path

from platformdirs import user_data_path

_PREFECT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Creating a new temporary server's database can outlast Prefect's own limit of 20 s.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


def home() -> Path:
    return Path(os.environ.get("SEGEVAL_HOME") or user_data_path("segeval")).expanduser().absolute()


def configure_prefect() -> None:
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def configure_command() -> None:
    """For a flow that our own command runs: it needs no server, and reports failures itself."""
    if "PREFECT_HOME" not in os.environ:
        (home() / "prefect").mkdir(parents=True, exist_ok=True)
        os.environ["PREFECT_HOME"] = str(home() / "prefect")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
