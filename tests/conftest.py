import os
from contextlib import closing, suppress
from subprocess import CompletedProcess

import pytest
from hypothesis import HealthCheck, settings

# Before any client is imported: nothing may look for a metadata service or use the developer's accounts.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "SEGEVAL_"))]:
    if not name.startswith("SEGEVAL_TEST_"):
        del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

pytest_plugins = ["tests.support.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SEGEVAL_TEST_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    os.environ["SEGEVAL_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """A history and checkpoints that no other test has touched."""
    monkeypatch.setenv("SEGEVAL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(params=["sqlite", "postgresql"])
def history(request, own_home, monkeypatch):
    from segeval_dist.history import Database, History

    if request.param == "postgresql":
        monkeypatch.setenv("SEGEVAL_DATABASE_URL", request.getfixturevalue("postgres")())
    with closing(Database()) as database:
        yield History(database)


@pytest.fixture
def run(prefect_server, own_home, monkeypatch, tmp_path):
    """The flow, in this process. It returns the result's content, even if a gate failed."""
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from segeval_dist.service.launch import launch

    with temporary_settings({PREFECT_API_URL: prefect_server}):
        yield lambda campaign, **parameters: launch(str(campaign), parameters, print).to_dict()


@pytest.fixture
def night(own_home):
    """A recorded run without Prefect or Dask, for tests of many runs. It returns the result's content."""
    from segeval_dist import GateFailed, Result
    from segeval_dist.engine.local import Inline
    from segeval_dist.engine.plan import make_plan
    from segeval_dist.engine.steps import tally_images
    from segeval_dist.service.judging import judge_and_keep
    from segeval_dist.service.recording import recorded

    def run_once(campaign, block=None):
        with suppress(GateFailed), recorded(str(campaign), None, print) as recording:
            plan = make_plan(recording.campaign, block)
            _, document = judge_and_keep(recording.entry, plan, tally_images(Inline(), plan))
            Result(document).check_gates()
        return Result(document).to_dict()

    return run_once


@pytest.fixture
def command(capsys):
    """The `segeval` command, in this process."""
    from segeval_dist.cli import main

    def call(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return CompletedProcess(arguments, status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def client():
    from segeval_dist.engine.cluster import connect

    with connect(2) as cluster:
        yield cluster.client


@pytest.fixture(scope="session")
def score(client):
    """Evaluate a campaign, given as a path or as keys, and return the result's content."""
    from segeval_dist import Campaign, evaluate

    def run(path=None, *, block=None, **keys):
        return evaluate(path or Campaign(**keys), client=client, block=block).to_dict()

    return run


@pytest.fixture(scope="session")
def score_pair(score):
    """One model's scores against one expert. The classes are 1, 2 and 3 unless given."""

    def run(prediction, expert, **keys):
        image = {"predictions": {"model": prediction}, "experts": {"expert": expert}}
        return score(**{"classes": {1: "a", 2: "b", 3: "c"}} | keys, images={"image": image})["models"]["model"]

    return run
