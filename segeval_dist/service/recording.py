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
                    self.entry.note(progress=min(self._done / self.pixels, 1.0))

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
    with closing(Database()) as database, ExitStack() as held:
        with recording_refusals(file, warn, flow_run) as checked:
            checked(campaign := Campaign.load(file))
            webhook = Webhook.of(campaign)
        run = Recording(begin(database, Path(file), campaign.given_name, flow_run), campaign)
        with _ending(run.entry, webhook, warn), run.beating():
            if held.enter_context(database.lock(run.entry.campaign, lambda: warn(_waiting(run.entry)))):
                run.campaign = Campaign.load(file)
            run.entry.bury_others()
            run.entry.note(settings=as_json(as_data(run.campaign)))
            yield run


@contextmanager
def recording_refusals(file: str, warn: Warn, flow_run: str | None = None) -> Iterator[Callable[[Campaign], None]]:
    """For what may fail before a run has its entry. Yields what to call with the campaign once it is read."""
    read: list[Campaign] = []
    try:
        yield read.append
    except SegevalError as refusal:
        campaign = read[0] if read else None
        # Whatever else is wrong, the first cause is the one to report. A mistyped path is no campaign at all.
        with suppress(SegevalError), closing(Database()) as database:
            if flow_run or Path(file).is_file():
                entry = begin(database, Path(file), campaign.given_name if campaign else None, flow_run)
                entry.end(State.FAILED, str(refusal))
                Webhook.of(campaign).tell(entry, State.FAILED, refusal, warn)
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
            webhook.tell(entry, state, error, warn)
        raise
    entry.end(State.PASSED)


def _waiting(entry: Entry) -> str:
    return f"Waiting for another run of '{entry.campaign}' to end."
