"""What released versions stored still opens, and what this one stores does not follow the names in its source."""

import ast
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import types
import zlib
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from alembic import command as alembic
from fastapi.testclient import TestClient
from sqlalchemy import Engine, MetaData, create_engine, event, insert, select, text, update

from segeval_dist import Result
from segeval_dist.history import Database, History, tables
from segeval_dist.history.database import VERSION_TABLE, alembic_config
from segeval_dist.history.writing import Entry, as_json
from segeval_dist.measures import FAMILIES
from segeval_dist.measures.overlap import OVERLAP
from segeval_dist.result.schema import result_schema
from segeval_dist.web.app import create_app
from tests.fixtures.survey import write_survey
from tests.support.helpers import ROOT, write_lines

FIXTURES = ROOT / "tests/fixtures"
HISTORIES = pytest.mark.parametrize("file", sorted(FIXTURES.glob("history-*.db")), ids=lambda file: file.name)
STORED_TALLIERS = {tallier.id: tallier for family in FAMILIES.values() for tallier in family.talliers}


def install(file, history):
    """Put a stored history, as it is, where the product will look. Returns a way to it that migrates nothing."""
    target = create_engine(history.database._url)
    if target.name == "sqlite":
        shutil.copy(file, history.database.name)
        return target
    with create_engine(f"sqlite:///file:{file}?mode=ro&uri=true").connect() as source, target.begin() as connection:
        alembic.upgrade(alembic_config(connection), source.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")))
        (layout := MetaData()).reflect(source)
        for table in layout.sorted_tables:
            if table.name != VERSION_TABLE:
                connection.execute(insert(table), [row._asdict() for row in source.execute(select(table))])
        connection.execute(text("SELECT setval('segeval_runs_id_seq', 100)"))
    return target


def all_rows(engine):
    with engine.connect() as connection:
        (layout := MetaData()).reflect(connection)
        return {name: sorted(map(repr, connection.execute(select(table)))) for name, table in layout.tables.items()}


def original(file, query, *values):
    with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as connection:
        return connection.execute(query, values).fetchall()


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("result-*.json")), ids=lambda file: file.name)
def test_released_results_still_open(file):
    result = Result(document := json.loads(file.read_text()))
    jsonschema.validate(document, result_schema())
    assert f"{document['models']['fine']['scores']['mean_gcr']:.3f}" in str(result) and len(result.to_frame()) > 500


@HISTORIES
def test_released_histories_open_whole_and_serve_as_baselines(file, history, night, command, tmp_path):
    install(file, history).dispose()
    states = [state for (state,) in original(file, "SELECT state FROM segeval_runs ORDER BY id DESC")]
    assert [own["state"] for own in json.loads(command("history", "--json").stdout)] == states
    calls = ["show", 1], ["show", 2], ["diff", 1, 3], ["show", 3, "--out", tmp_path / "out"]
    assert [command(*call).returncode for call in calls] == [0] * 4
    documents = dict(original(file, "SELECT digest, content FROM segeval_documents"))
    assert history.contents(documents) == {digest: zlib.decompress(content) for digest, content in documents.items()}
    assert len(history.exhibits(history.run(3)).contents) > 10
    # Every family is scored again from the stored tallies, on one of their two images.
    result = night(write_survey(tmp_path / "survey", ["north"]))
    gates = result["gates"]
    assert len(gates) == 15 and {gate["baseline"]["run"] for gate in gates} == {3}
    assert [gate["baseline"]["then"] for gate in gates] == pytest.approx([gate["value"] for gate in gates], rel=1e-9)
    assert result["run"]["evidence"]["lost"] == [] and "since run 3: south." in str(Result(result))


@HISTORIES
def test_a_loss_since_a_released_run_is_noticed(file, history, night, tmp_path):
    install(file, history).dispose()
    campaign = write_survey(tmp_path / "survey", ["north", "south"])
    labels = np.load(campaign.with_name("south-b.npy"))
    np.save(campaign.with_name("south-b.npy"), labels * (np.arange(48) < 36))
    keys = yaml.safe_load(campaign.read_text())
    keys["images"]["south"]["experts"]["b"] = {"path": "south-b.npy", "nodata": 0}
    campaign.write_text(yaml.safe_dump(keys))
    assert "The expert 'b' has lost labels: 25% in south." in str(Result(night(campaign)))


def test_a_migration_that_is_killed_halfway_loses_nothing(history):
    script = """
import os, signal
from sqlalchemy import Engine, event
from segeval_dist.history import Database, History

@event.listens_for(Engine, "after_cursor_execute")
def die_after_the_first_run(connection, cursor, statement, *_):
    if statement.startswith("UPDATE segeval_runs"):
        os.kill(os.getpid(), signal.SIGKILL)

History(Database()).runs()
"""
    engine = install(FIXTURES / "history-0.2.0.db", history)
    before = all_rows(engine)
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert all_rows(engine) == before
    assert [bool(run.evidence) for run in history.runs()] == [True, False, True]
    engine.dispose()


def test_nothing_needs_a_later_sqlite_than_3_34(own_home, night, command, tmp_path, monkeypatch):
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    # SQLAlchemy chooses what it writes by this.
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    own_home.mkdir()
    shutil.copy(FIXTURES / "history-0.2.0.db", own_home / "history.db")
    event.listen(Engine, "before_cursor_execute", note)
    try:
        night(write_lines(tmp_path, {"north": 0}))
        assert [command(name, "bay").returncode for name in ("reset-baseline", "retire", "history")] == [0] * 3
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert any("INSERT INTO segeval_runs" in statement for statement in statements)
    assert not [statement for statement in statements if "RETURNING" in statement or "DROP COLUMN" in statement]


def stored_tallies(history, run):
    """By tallier: each of its documents' tallies."""
    found = {tallier: [] for tallier in STORED_TALLIERS}
    for by_tallier in history.document(run.sums)["digests"].values():
        for tallier, by_image in by_tallier.items():
            for digest in by_image.values():
                found[tallier] += history.document(digest)["by_expert"].values()
    return found


def with_fields_renamed(kind):
    """The class from a copy of its module, in which each of its fields has another name."""
    names = {field.name for field in fields(kind)}
    tree = ast.parse(Path(sys.modules[kind.__module__].__file__).read_text())
    for node in ast.walk(tree):
        for attribute in ("id", "attr", "arg"):
            if getattr(node, attribute, None) in names:
                setattr(node, attribute, f"{getattr(node, attribute)}_renamed")
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    module = types.ModuleType(kind.__module__)
    vars(module).update(vars(sys.modules[kind.__module__]))
    exec(compile(ast.Module(classes, []), kind.__module__, "exec"), vars(module))
    return getattr(module, kind.__name__)


def test_renaming_the_fields_of_a_tally_changes_nothing_that_is_stored(own_home, night, tmp_path):
    night(write_survey(tmp_path / "survey", ["north"]))
    with closing(Database()) as database:
        found = stored_tallies(History(database), History(database).run(1))
    for tallier, tallies in found.items():
        kind = STORED_TALLIERS[tallier].kind
        renamed = with_fields_renamed(kind)
        assert tallies and not {field.name for field in fields(kind)} & {field.name for field in fields(renamed)}
        for stored in tallies:
            assert renamed.from_stored(stored).to_stored() == stored, tallier


def test_a_migrated_tally_has_the_keys_of_a_new_one(history, night, tmp_path):
    install(FIXTURES / "history-0.2.0.db", history).dispose()
    number = night(write_survey(tmp_path / "survey", ["north"]))["run"]["id"]
    old, new = (stored_tallies(history, history.run(run)) for run in (3, number))
    assert {key: list(found[0]) for key, found in old.items()} == {key: list(found[0]) for key, found in new.items()}


@pytest.mark.parametrize("fault", ["another version", "a damaged tally", "a damaged record"])
def test_a_baseline_that_cannot_be_compared_is_said_to_be_so(history, night, tmp_path, fault, command):
    campaign = write_lines(tmp_path, {"north": 0}, gates={"accuracy": {"max_drop": 0}})
    night(campaign)
    run = history.run(1)
    record = history.document(run.sums)
    if fault == "another version":
        record["versions"][OVERLAP.id] += 1
        Entry(history.database, 1, "bay").note(sums=as_json(record))
    else:
        damaged = [record["digests"]["cnn"][OVERLAP.id]["north"]] if "tally" in fault else [run.sums, run.evidence]
        with history.database.writing() as connection:
            connection.execute(
                update(tables.documents).where(tables.documents.c.digest.in_(damaged)).values(content=b"?")
            )
    result = night(write_lines(tmp_path, {"north": 30}, gates={"accuracy": {"max_drop": 0}}))
    jsonschema.validate(result, result_schema())
    said = " ".join(Result(result).summary.verdicts)
    assert "can no longer compare with run 1" in said and "The gate passed" not in said
    assert ("evidence of run 1 is not known in full" in said) == ("record" in fault)
    assert "passed (a gate had no baseline)" in command("history", "--limit", 1).stdout


def test_a_retired_score_is_compared_and_shown(own_home, night, command, tmp_path):
    campaign = write_lines(tmp_path, {"north": 5}, gates={"mean_gcr": {"min": 0.5}})
    with closing(Database()) as database:
        history = History(database)
        for number, value in ((1, 0.25), (2, 0.5)):
            result = json.loads(json.dumps(night(campaign)).replace('"mean_gcr"', '"bygone"'))
            result["models"]["cnn"]["scores"]["bygone"] = value
            Entry(database, number, "bay").keep_result(result, b"{}", b"{}", "bygone")
        pages = TestClient(create_app(history), base_url="http://localhost")
        assert "bygone" in pages.get("/").text
        night(campaign)
        for path in ("/campaign?name=bay", "/runs/1", "/compare?a=1&b=3", "/metrics"):
            assert pages.get(path).status_code == 200
    for later, after in ((2, "0.5000"), (3, "-")):
        assert ["cnn", "bygone", "0.2500", after] in [
            line.split()[:4] for line in command("diff", 1, later).stdout.splitlines()
        ]
    assert command("show", 1).returncode == 0


def test_a_run_of_0_2_0_whose_amounts_are_unknown_is_said_to_be_so(history, night, tmp_path):
    """As the migration leaves one that tallied only distances."""
    night(campaign := write_lines(tmp_path, {"north": 0}, measures="distance"))
    evidence = history.document(history.run(1).evidence)
    expert = evidence["had"]["images"]["north"]["experts"]["a"]
    del evidence["most"], expert["labelled"], expert["classified"]
    Entry(history.database, 1, "bay").note(evidence=as_json(evidence))
    assert ["not known in full" in str(Result(night(campaign))) for _ in range(2)] == [True, False]


def test_a_folder_whose_name_is_not_utf_8_is_recorded(history, night, tmp_path):
    campaign = write_lines(tmp_path / "caf\udce9", {"north": 0}, gates={"accuracy": {"max_drop": 0}})
    assert [night(campaign)["gates"][0]["baseline"] is None for _ in range(2)] == [True, False]
