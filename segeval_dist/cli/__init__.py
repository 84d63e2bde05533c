"""The `segeval` command. Heavy libraries are imported inside the commands, so that help is instant."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from segeval_dist.cli.parser import build_parser
from segeval_dist.errors import SegevalError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Imports make many objects that never die, and searching them for cycles slows a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        options.command(options)
        sys.stdout.flush()
    except SegevalError as error:
        print(f"segeval: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("segeval: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
