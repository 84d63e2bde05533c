"""The commands about recorded runs: `history`, `show`, `diff`, `reset-baseline` and `retire`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from segeval_dist.cli.options import say
from segeval_dist.errors import InputError

if TYPE_CHECKING:
    from segeval_dist.history import History, Run


def history(options: Namespace) -> None:
    from segeval_dist.history.listing import list_runs

    if options.limit < 1:
        raise InputError("--limit is a number of runs, at least 1.")
    recorded = _open()
    runs = recorded.runs(options.campaign and _campaign(recorded, options.campaign), min(options.limit, 10**9))
    if options.json:
        print(json.dumps([run.facts() for run in runs]))
    elif runs:
        print(list_runs(runs, options.score))
    else:
        say(f"No run is recorded in {recorded.database.name}. `segeval run CAMPAIGN` records one.")


def show(options: Namespace) -> None:
    from segeval_dist.history.listing import describe_run

    recorded = _open()
    (run,) = _runs(recorded, options.run, 1, scored=False)
    if options.settings:
        documents = {"settings": recorded.document(run.settings), "inputs": recorded.document(run.inputs)}
        print(json.dumps(documents, indent=2))
        return
    if not options.json:
        print(describe_run(run))
    if run.result or options.json or options.out:
        from segeval_dist.result import Result

        result = Result(recorded.result(run), recorded.exhibits(run))
        print(result.to_json() if options.json else f"\n{result}")
        if options.out:
            result.write(options.out)


def diff(options: Namespace) -> None:
    from segeval_dist.result.changes import changes, summarise_changes

    recorded = _open()
    if options.other is not None:
        before, after = (_runs(recorded, name, 1)[0] for name in (options.run, options.other))
    else:
        after, before = _runs(recorded, options.run, 2)
    first, second = (recorded.result(run) for run in (before, after))
    found = changes(first, second, (recorded.document(before.settings), recorded.document(after.settings)))
    heading = f"From run {before.id} of {before.campaign} to run {after.id} of {after.campaign}"
    runs = {"before": before.id, "after": after.id}
    warnings = [
        f"Run {run.id} had lost evidence, so its scores may mislead. `segeval show {run.id}` says what."
        for run in (before, after)
        if run.losses
    ]
    print(json.dumps(runs | found) if options.json else summarise_changes(heading, found, warnings).text())


def reset_baseline(options: Namespace) -> None:
    from segeval_dist.history import writing

    recorded = _open()
    writing.reset_baseline(recorded.database, name := _campaign(recorded, options.campaign))
    say(
        f"Runs of '{name}' are no longer compared with the earlier ones. The next passing run is the new baseline, "
        "with whatever data it finds."
    )


def retire(options: Namespace) -> None:
    from segeval_dist.history import writing

    recorded = _open()
    name = _campaign(recorded, options.campaign)
    if options.undo:
        writing.bring_back(recorded.database, name)
        say(f"'{name}' is on the front page and in the metrics.")
    else:
        writing.retire(recorded.database, name)
        say(
            f"'{name}' has left the front page, the metrics and the alerts, and its runs stay readable. A new run "
            "brings it back, so stop its schedule if it has one."
        )


def _open() -> History:
    from segeval_dist.history import Database, History

    return History(Database())


def _campaign(recorded: History, given: str) -> str:
    from segeval_dist.history.writing import file_text

    return recorded.campaign(given, file_text(Path(given)))


def _runs(recorded: History, given: str | None, count: int, scored: bool = True) -> list[Run]:
    """The run of this number, or else the latest of this campaign or of any, and those before it in its campaign."""
    if given and given.isdecimal() and len(given) < 100:
        found = [recorded.run(int(given))]
    else:
        found = recorded.runs(given and _campaign(recorded, given), 1, scored=scored)
    found += recorded.runs(found[0].campaign, count - 1, found[0].id, scored) if found else []
    if len(found) < count:
        lack = f"run {found[0].id} has no earlier run with a result" if found else "no run has a result yet"
        raise InputError(f"There is nothing to show, as {lack}. `segeval history` lists the runs.")
    return found
