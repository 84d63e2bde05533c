"""A progress bar on standard error, which appears only once the work has lasted a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

DELAY_SECONDS = 1.0


class _OnCompile(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, _: object) -> None:
        self._call()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def progress_bar(pixels: int) -> Iterator[Callable[[int], None]]:
    """Yields the function to call with the pixels just done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn(), "left")
    bar = progress.Progress(
        "{task.description}", *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    title = f"Scoring {pixels / 1e6:,.1f} Mpx"
    task = bar.add_task(title, total=pixels)
    compiling = _OnCompile(lambda: bar.update(task, description="Compiling, this once"))
    timer = threading.Timer(DELAY_SECONDS, bar.start)
    timer.start()
    try:
        with event.install_listener("numba:compile", compiling):
            yield lambda done: bar.update(task, advance=done, description=title)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
