"""Recorded runs, on SQLite and on PostgreSQL."""

import json
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text, update

from segeval_dist import InputError, __version__
from segeval_dist.history import Database, History, tables
from segeval_dist.history.database import VERSION_TABLE
from segeval_dist.history.writing import begin
from segeval_dist.service.recording import recorded
from tests.support.helpers import assert_close, write_lines
from tests.support.servers import DATABASE_PASSWORD, eventually, free_port


def test_runs_are_listed_shown_and_compared(history, run, command, tmp_path):
    assert "No run is recorded" in command("history").stderr
    first = run(campaign := write_lines(tmp_path, {"north": 10}))
    assert "run 1 has no earlier run" in command("diff").stderr
    (tmp_path / "north-cnn.npy").unlink()
    with pytest.raises(InputError):
        run(campaign)
    run(write_lines(tmp_path, {"north": 20, "south": 0}, tile=16))
    listed = json.loads(command("history", campaign, "--json").stdout)
    assert [(own["id"], own["state"], own["version"]) for own in listed] == [
        (number, state, __version__) for number, state in [(3, "passed"), (2, "failed"), (1, "passed")]
    ]
    assert "0.9000" in command("history", "bay", "--score", "accuracy", "--limit", 1).stdout
    assert json.loads(command("show", 1, "--json").stdout) == first
    assert "north-cnn.npy: there is no such file" in command("show", 2).stdout
    assert "ended as failed" in command("show", 2, "--json").stderr
    assert json.loads(command("show", "bay", "--settings").stdout)["settings"]["tile"] == 16
    changes = json.loads(command("diff", "--json").stdout)
    assert (changes["before"], changes["after"]) == (1, 3)
    assert changes["settings"] == [{"key": "tile", "before": 32, "after": 16}]
    inputs = {(own["image"], own["name"]): own["change"] for own in changes["inputs"]}
    assert (inputs["north", "cnn"], inputs["south", "a"]) == ("changed", "added")
    (north,) = (own for own in changes["scores"] if (own["image"], own["score"]) == ("north", "accuracy"))
    assert (north["before"], north["after"], north["better"]) == (0.9, 0.8, False)
    assert "better" in command("diff", 3, 1).stdout
    for wrong in (["show", 99], ["show", 10**30], ["history", "bya"], ["history", "--score", "gcrr"]):
        assert command(*wrong).returncode == 2


def test_a_slow_slide_fails_until_the_baseline_is_reset(history, run, command, tmp_path):
    def gate_after(wrong):
        (gate,) = run(write_lines(tmp_path, {"north": wrong}, gates={"accuracy": {"max_drop": 0.05}}))["gates"]
        return gate["passed"], gate["baseline"] and (gate["baseline"]["run"], round(gate["baseline"]["drop"], 9))

    assert [gate_after(wrong) for wrong in (2, 7, 9)] == [(True, None), (True, (1, 0.05)), (False, (1, 0.07))]
    assert history.run(3).state == "gate_failed"
    assert command("reset-baseline", "bay").returncode == 0
    assert gate_after(20) == (True, None)
    assert gate_after(26) == (False, (4, 0.06))


def test_drops_are_measured_on_the_images_that_both_runs_have(history, run, score, tmp_path):
    gates = {key: {"max_drop": 0} for key in ("accuracy", "fd", "hd95", "vi")}

    def baselines(wrong):
        result = run(write_lines(tmp_path, wrong, gates=gates, measures="all"))
        return {gate["score"]: gate["baseline"] | {"passed": gate["passed"]} for gate in result["gates"]}

    run(write_lines(tmp_path, {"a": 0, "b": 1, "c": 3}, measures="all"))
    # A hard new image, and an easy one that is gone, are no drop.
    assert {(own["passed"], own["images"]) for own in baselines({"b": 1, "c": 3, "d": 30}).values()} == {(True, 2)}
    # Nor does an easy new one hide a drop. For three of these scores, that is a rise.
    found = baselines({"b": 2, "c": 5, "e": 0, "f": 0})
    for side, wrong in (("then", {"b": 1, "c": 3}), ("now", {"b": 2, "c": 5})):
        alone = score(write_lines(tmp_path / side, wrong, measures="all"))["models"]["cnn"]["scores"]
        assert_close({key: own[side] for key, own in found.items()}, {key: alone[key] for key in gates})
    assert not any(own["passed"] for own in found.values())
    # The best run overall lacks this image, but another has it.
    assert baselines({"a": 0, "d": 35})["accuracy"] == pytest.approx(
        {"run": 2, "images": 1, "then": 0.7, "now": 0.65, "drop": 0.05, "passed": False}
    )


def test_a_line_that_had_nothing_to_score_is_as_good_as_new(own_home, run, tmp_path):
    write_lines(tmp_path, {"old": 2, "new": 40})
    old = {"predictions": {"cnn": "old-cnn.npy"}, "experts": {"a": "old-labels.npy", "b": "old-cnn.npy"}}
    keys = {
        "measures": "all",
        "unclassified": "ignore",
        "gates": {key: {"max_drop": 0} for key in ("accuracy", "alpha")},
    }
    for late in (None, "new-cnn.npy"):
        new = {"predictions": {"cnn": late}, "experts": {"a": "new-labels.npy", "b": late}}
        gates = run(write_lines(tmp_path, {}, images={"old": old, "new": new}, **keys))["gates"]
    assert [(gate["passed"], gate["baseline"]["images"]) for gate in gates] == [(True, 1)] * 2


def test_files_without_a_name_do_not_share_a_history(history, tmp_path):
    first, second = tmp_path / "a/campaign.yaml", tmp_path / "b/campaign.yaml"
    names = [begin(history.database, file, None).campaign for file in (first, second, first, second)]
    assert names[0] == "campaign" != names[1] and names[2:] == names[:2]


def test_a_mistyped_campaign_is_recorded_under_its_name(history, run, tmp_path):
    for _ in range(2):
        (tmp_path / "campaign.yaml").write_text("name: [")
        with pytest.raises(InputError, match="not valid YAML"):
            run(tmp_path / "campaign.yaml")
        run(write_lines(tmp_path, {"north": 0}))
    with pytest.raises(InputError):
        run(tmp_path / "absent.yaml")
    with pytest.raises(InputError):
        run(tmp_path / "north-cnn.npy")
    assert [(own.campaign, own.state) for own in history.runs()] == [("bay", "passed"), ("bay", "failed")] * 2


def test_many_processes_create_the_database_and_write_at_once(history, tmp_path):
    script = """
import sys; from pathlib import Path
from segeval_dist.history import Database, State, writing
database = Database(); print(flush=True); sys.stdin.read()
for turn in range(10):
    entry = writing.begin(database, Path(sys.argv[1], "campaign.yaml"), None)
    entry.note(settings=b'{"turn": %d}' % turn)
    entry.end(State.PASSED)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path / name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 3
    assert [standing.counts["passed"] for standing in history.standings()] == [10] * 3


def test_runs_of_one_campaign_take_turns(history, tmp_path):
    campaign, events = str(write_lines(tmp_path, {"north": 0})), []

    def second():
        with recorded(campaign, None, events.append) as run:
            events.append(run.campaign.tile)

    with recorded(campaign, None, print):
        (thread := threading.Thread(target=second)).start()
        eventually(lambda: events)
        with recorded(str(write_lines(tmp_path / "other", {"north": 0}, name="other")), None, events.append):
            write_lines(tmp_path, {"north": 0}, tile=8)
    thread.join()
    assert events == ["Waiting for another run of 'bay' to end.", 8]
    assert {own.state for own in history.runs()} == {"passed"}


def test_a_silent_run_has_crashed(history, tmp_path):
    entry = begin(history.database, tmp_path / "campaign.yaml", "bay")
    assert history.run(entry.id).state == "running"
    with history.database.writing() as connection:
        connection.execute(update(tables.runs).values(seen=datetime.now(UTC) - timedelta(minutes=3)))
    assert history.standings()[0].ended.state == "crashed"


def test_any_text_is_kept_as_text(history, tmp_path):
    name = "Baie d'Été\"; DROP TABLE segeval_runs; --"
    begin(history.database, tmp_path / "caf\udce9.yaml", name).end(tables.State.FAILED, "a\0b s3://key:a/b@bucket")
    assert [(own.campaign, own.error) for own in history.runs(name)] == [(name, "a\\0b s3://***@bucket")]


def test_the_migrations_give_the_tables_and_a_later_format_is_refused(history):
    with history.database.writing() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.REVISION
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with closing(Database()) as database, pytest.raises(InputError, match="a later segeval"):
        History(database).runs()


def test_a_database_that_cannot_be_used_is_named_without_its_password(own_home, command, monkeypatch, postgres):
    (own_home / "junk.db").parent.mkdir()
    (own_home / "junk.db").write_text("not a database" * 100)
    for address, status, cause in [
        (postgres().replace(DATABASE_PASSWORD, "hunter2"), 1, "authentication failed"),
        (f"postgres://me:hunter2@127.0.0.1:{free_port()}/db?password=hunter2", 1, "refused"),
        ("postgresql://me:a@hunter2@127.0.0.1/db", 2, "%40"),
        ("postgresql://127.0.0.1:1/db?password=a@hunter2", 2, "%40"),
        ("mysql://me:hunter2@127.0.0.1/db", 2, "must be written as"),
        ("hunter2", 2, "must be written as"),
        (f"sqlite:///{own_home}/junk.db", 1, "not a database"),
    ]:
        monkeypatch.setenv("SEGEVAL_DATABASE_URL", address)
        done = command("history")
        assert done.returncode == status and cause in done.stderr and "hunter2" not in done.stderr, done.stderr
