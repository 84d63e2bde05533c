"""A run's entry in the history, from its start to its end, whatever that is."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from segeval_dist.campaign import Campaign
from segeval_dist.campaign.sections import as_data
from segeval_dist.errors import GateFailed, RunError, SegevalError
from segeval_dist.history import Database, State
from segeval_dist.history.writing import Entry, as_json, begin
from segeval_dist.service.webhook import Webhook

BEAT_SECONDS = 3

Warn = Callable[[str], None]


@dataclass
class Recording:
    entry: Entry
    campaign: Campaign
    pixels: int = 1
    _done: int = 0
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def advance(self, pixels: int) -> None:
        with self._counting:
            self._done += pixels

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Tell the history of the progress, and that the run is alive."""
        stopped = threading.Event()

        def beat() -> None:
            while not stopped.wait(BEAT_SECONDS):
                # The database may be back by the time that the result needs it.
                with suppress(RunError):
                    self.entry.note(state=State.RUNNING, progress=min(self._done / self.pixels, 1.0))

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()


@contextmanager
def recorded(file: str, flow_run: str | None, warn: Warn) -> Iterator[Recording]:
    """Waits until no other run of the campaign is at work."""
    with ExitStack() as held:
        with recording_refusals(file, warn, flow_run):
            campaign = Campaign.load(file)
            webhook, database = Webhook.named(campaign.webhook), held.enter_context(closing(Database()))
            run = Recording(begin(database, Path(file), campaign.given_name, flow_run), campaign)
        with _ending(run.entry, webhook, warn), run.beating():
            if held.enter_context(database.lock(run.entry.campaign, lambda: warn(_waiting(run.entry)))):
                run.campaign = Campaign.load(file)
            run.entry.bury_others()
            run.entry.note(settings=as_json(as_data(run.campaign)))
            yield run


@contextmanager
def recording_refusals(file: str, warn: Warn, flow_run: str | None = None) -> Iterator[None]:
    """For what may fail before a run has its entry."""
    try:
        yield
    except SegevalError as refusal:
        path, known = Path(file), Campaign.glance(Path(file))
        # A mistyped path is no campaign at all.
        if flow_run or known or (path.is_file() and path.suffix.lower() in (".yaml", ".yml")):
            name, number = known.get("name", path.stem), None
            # Whatever else is wrong, the first cause is the one to report.
            with suppress(SegevalError), closing(Database()) as database:
                entry = begin(database, path, known.get("name"), flow_run)
                entry.end(State.FAILED, str(refusal))
                name, number = entry.campaign, entry.id
            with suppress(SegevalError):
                Webhook.named(known.get("webhook")).tell(name, number, State.FAILED, refusal, warn)
        raise


@contextmanager
def _ending(entry: Entry, webhook: Webhook, warn: Warn) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # Ctrl-C and Prefect's cancellation are not `Exception`s.
        state = State.FAILED if isinstance(error, Exception) else State.CANCELLED
        state = State.GATE_FAILED if isinstance(error, GateFailed) else state
        cause = str(error) if isinstance(error, SegevalError) else repr(error)
        try:
            entry.end(state, None if state is State.CANCELLED else cause)
        except RunError as unrecorded:
            warn(str(unrecorded))
        if state is not State.CANCELLED:
            webhook.tell(entry.campaign, entry.id, state, error, warn)
        raise
    entry.end(State.PASSED)


def _waiting(entry: Entry) -> str:
    return f"Waiting for another run of '{entry.campaign}' to end."
