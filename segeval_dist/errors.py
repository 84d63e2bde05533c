"""The failures that users are meant to read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

# What stands between a URL's scheme and its host. A password may hold a slash or an @ of its own.
_CREDENTIALS = re.compile(r"(?<=://)[^/\s:]*(:\S*)?@")
# A signed address has them in its query.
_QUERY = re.compile(r"(://[^\s?]*\?)\S*=\S*")


class SegevalError(Exception):
    """A failure whose message says all that is needed, so it is shown without a traceback."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class InputError(SegevalError):
    """The campaign or one of its files is wrong. The message names the file, the cause and the mend."""

    exit_status = 2


class RunError(SegevalError):
    """A store or the cluster failed. The same run may succeed later."""

    may_pass = True


class ClusterLost(RunError):
    """Trying again on the same connection is of no use."""

    may_pass = False


class GateFailed(SegevalError):
    """The run went well, but a score is not good enough."""

    exit_status = 3

    def __init__(self, message: str, gates: Sequence[Mapping[str, object]] = (), result: object = None) -> None:
        super().__init__(message)
        self.gates, self.result = list(gates), result


def redacted(text: str) -> str:
    return _QUERY.sub(r"\1***", _CREDENTIALS.sub("***@", text))


def suggest(word: str, known: Iterable[str]) -> str:
    """The mend for a mistyped word."""
    choices = list(known)
    close = get_close_matches(word.lower(), choices, n=1)
    return (
        f"Did you mean '{close[0]}'?"
        if close
        else f"Use one of: {', '.join(choices[:30])}{', …' * (len(choices) > 30)}."
    )


def shape_text(shape: Iterable[object]) -> str:
    return " × ".join(map(str, shape))
