"""The Prefect server of our commands: the user's, or else one of their own.

Prefect's temporary server would outlive a killed run, lets any local user in, and runs no schedules.
"""

import atexit
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, get_current_settings, temporary_settings

from segeval_dist.errors import RunError
from segeval_dist.service.proxies import bypass_proxies

_OWN_SERVER = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # Kept in memory, a killed run's place in its deployment would never be freed once the server has restarted.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
}


def users_server() -> str | None:
    return get_current_settings().api.url


@contextmanager
def prefect_server(schedules: bool = False) -> Iterator[None]:
    address = users_server()
    bypass_proxies(address or "http://127.0.0.1")
    with ExitStack() as stack:
        if not address:
            stack.enter_context(_own_server(schedules))
        elif cause := _trouble():
            raise RunError(
                f"The Prefect server at {address.partition('?')[0]} {cause}. Check it and its credentials, or unset "
                "PREFECT_API_URL to run without one."
            )
        yield


@contextmanager
def _own_server(schedules: bool) -> Iterator[None]:
    settings, password = get_current_settings(), f"segeval:{secrets.token_hex()}"
    settings.home.mkdir(parents=True, exist_ok=True)
    log = settings.home / "segeval-server.log"
    environment = os.environ | _OWN_SERVER | {"PREFECT_SERVER_API_AUTH_STRING": password}
    command = [sys.executable, "-P", "-m", "segeval_dist.service.server_process", "schedules" * schedules]
    with ExitStack() as stack:
        # Two servers that start together would both migrate their one database.
        with FileLock(settings.home / "segeval-server.lock"), log.open("wb") as errors:
            # In a session of its own, Ctrl-C leaves it there to hear how the flow ended.
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            process = subprocess.Popen(command, env=environment, start_new_session=True, **pipes)  # type: ignore[call-overload]
            # Prefect sends its last events as the interpreter ends.
            atexit.register(process.communicate)
            address = f"http://127.0.0.1:{process.stdout.readline().decode().strip() or 0}/api"
            stack.enter_context(temporary_settings({PREFECT_API_URL: address, PREFECT_API_AUTH_STRING: password}))
            import_module("segeval_dist.service.flow")  # while it starts
            if cause := _trouble(settings.server.ephemeral.startup_timeout_seconds):
                raise RunError(f"Prefect's server {cause}. Its log is {log}.")
        yield


def _trouble(seconds: float = 30) -> str | None:
    from httpx import HTTPError, HTTPStatusError

    try:
        with get_client(sync_client=True, httpx_settings={"timeout": seconds}) as client:
            client.read_flows(limit=1)
    except HTTPStatusError as error:
        return f"answers {error.response.status_code}"
    except (HTTPError, ValueError) as error:
        return f"does not answer ({type(error).__name__})"
    return None
