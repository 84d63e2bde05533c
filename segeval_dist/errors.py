"""The failures that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class SegevalError(Exception):
    """A failure whose message says all that is needed, so it is shown without a traceback."""

    exit_status = 1


class InputError(SegevalError):
    """The campaign or one of its files is wrong. The message names the file, the cause and the mend."""

    exit_status = 2


class RunError(SegevalError):
    """A store or the cluster failed. The same run may succeed later."""

    may_pass = True


class ClusterLost(RunError):
    """Trying again on the same connection is of no use."""

    may_pass = False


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
