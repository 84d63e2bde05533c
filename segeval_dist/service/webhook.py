"""Tells a team's chat or pager that a run failed. The address is a secret, so no message holds it."""

import html
import json
import os
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Self
from urllib.error import HTTPError

from segeval_dist.errors import GateFailed, InputError, redacted
from segeval_dist.history import State

DEFAULT_VARIABLE = "SEGEVAL_WEBHOOK_URL"
TIMEOUT_SECONDS = 10
PAUSES = (0, 1, 4)


@dataclass(frozen=True)
class Webhook:
    variable: str
    address: str | None = field(repr=False)

    @classmethod
    def named(cls, named: str | None) -> Self:
        variable = named or DEFAULT_VARIABLE
        address = os.environ.get(variable, "").strip()
        if (named or address) and not address.startswith(("http://", "https://")):
            raise InputError(f"The variable {variable} must hold the webhook's address, starting with https://.")
        return cls(variable, address or None)

    def tell(
        self, campaign: str, run: int | None, state: State, error: BaseException, warn: Callable[[str], None]
    ) -> None:
        if self.address is None:
            return
        message = redacted(str(error))
        # Slack and its like take <…> for mentions and links.
        text = html.escape(
            f"segeval: {f'run {run}' if run else 'a run'} of '{campaign}' failed. {message}", quote=False
        )
        gates = error.gates if isinstance(error, GateFailed) else []
        body = {"text": text, "campaign": campaign, "run": run, "state": state, "error": message}
        if cause := _post(self.address, json.dumps(body | {"gates": gates}).encode()):
            warn(f"The webhook in {self.variable} could not be called ({cause}).")


def _post(address: str, body: bytes) -> str | None:
    """Why it failed. httpx would log the address."""
    cause = None
    for pause in PAUSES:
        time.sleep(pause)
        try:
            request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as answer:
                # A redirection is followed without the body.
                return None if answer.url == address else "it redirects; give its final address"
        except HTTPError as error:
            cause = f"it answers {error.code}"
            if error.code < 500 and error.code != 429:
                break
        except (OSError, HTTPException, ValueError) as error:
            cause = type(getattr(error, "reason", error)).__name__
    return cause
