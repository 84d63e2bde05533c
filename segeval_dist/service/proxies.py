"""Keeps requests to a server on this machine away from an office's proxy, which would be sent their credentials."""

import os
import re
import urllib.request

_LOOPBACK = re.compile(r"\w+://(?:[^/]*@)?\[?(localhost|127(?:\.\d+){3}|::1)\]?(?:[:/]|$)")


def bypass_proxies(address: str) -> None:
    """Through the environment, which Prefect's clients for HTTP and for events read, here and in child processes."""
    proxies, loopback = urllib.request.getproxies(), _LOOPBACK.match(address)
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if not proxies or not loopback or {"*", loopback[1]} & set(exempt):
        return
    # Any such variable hides the settings of Windows and macOS, so those become variables too.
    for scheme, proxy in proxies.items():
        os.environ.setdefault(f"{scheme}_proxy", proxy)
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join([*exempt, loopback[1]])
