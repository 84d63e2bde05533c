"""The files in `deploy/`, through the tools that will read them. No container is started."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from dask.utils import parse_bytes

from segeval_dist import __version__
from segeval_dist.cli.parser import build_parser
from tests.support.helpers import ROOT
from tests.support.servers import program

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/segeval"


def call(name, *arguments, **options):
    return subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)


def output(name, *arguments, **options):
    done = call(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prometheus_accepts_its_files_and_the_alerts_fire():
    output("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    output("promtool", "test", "rules", ROOT / "tests/fixtures/alert-cases.yml")


def test_compose_has_no_default_password_and_only_loopback_ports(tmp_path):
    from prefect.settings import Settings
    from prefect.settings.legacy import _get_valid_setting_names

    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "CAMPAIGNS": str(tmp_path)}}
    assert "run make-env" in call("docker-compose", "config", **options).stderr
    assert [subprocess.run([folder / "make-env"], capture_output=True).returncode > 0 for _ in "12"] == [False, True]
    secrets = [line.partition("=")[2] for line in (folder / ".env").read_text().split()]
    assert len(set(secrets)) == 5 and (folder / ".env").stat().st_mode & 0o077 == 0
    services = json.loads(output("docker-compose", "config", "--format", "json", **options))["services"]
    variables = {name: value for service in services.values() for name, value in service.get("environment", {}).items()}
    for name in filter(re.compile("PASSWORD|SECRET|TOKEN|AUTH|DATABASE").search, variables):
        assert any(secret in variables[name] for secret in secrets), name
    prefects = {name for name in variables if name.startswith("PREFECT_")}
    assert prefects | set(re.findall(r"PREFECT_\w+", (DEPLOY / "Dockerfile").read_text())) <= _get_valid_setting_names(
        Settings
    )
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", ()) if mount["type"] == "bind"]
    assert all(os.path.lexists(mount["source"]) and mount["read_only"] for mount in mounts)
    build_parser().parse_args(services["segeval"]["command"][1:])


def test_the_image_is_not_root_and_is_given_what_it_copies():
    text, allowed = (DEPLOY / "Dockerfile").read_text(), (ROOT / ".dockerignore").read_text().split()
    assert re.findall(r"^USER (\S+)", text, re.MULTILINE) == ["10001:10001"]
    needed = {"pyproject.toml", "README.md", "constraints.txt", "segeval_dist", *re.findall(r"COPY (deploy\S+)", text)}
    assert {f"!{name}" for name in needed} <= set(allowed) and all((ROOT / name).exists() for name in needed)


@pytest.fixture
def values(tmp_path):
    """Those that the docs show."""
    (text,) = re.findall(r"```yaml\n(# values.yaml\n.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (tmp_path / "values.yaml").write_text(text)
    return tmp_path / "values.yaml"


def test_helm_and_the_kubernetes_schemas_accept_the_chart(values, tmp_path):
    from segeval_dist import Campaign

    assert "Set `" in call("helm", "template", "survey", CHART).stderr
    output("helm", "lint", "--strict", CHART, "--values", values)
    mounts = ["volumes=" + json.dumps([{"name": "maps", "persistentVolumeClaim": {"claimName": "maps"}}])]
    mounts += ["volumeMounts=" + json.dumps([{"name": "maps", "mountPath": "/maps"}])]
    text = output("helm", "template", "survey", CHART, "--values", values, *(f"--set-json={own}" for own in mounts))
    resources = {(own["kind"], own["metadata"]["name"]): own for own in yaml.safe_load_all(text) if own}
    for resource in resources.values():
        kubernetes_validate.validate(resource, "1.33", strict=True)
    pods = {name: own["spec"]["template"]["spec"] for (kind, name), own in resources.items() if kind == "Deployment"}
    assert len(pods) == 4 and all(pod["securityContext"]["runAsNonRoot"] for pod in pods.values())
    options = build_parser().parse_args(pods["survey-schedule-bay"]["containers"][0]["command"][1:])
    assert options.cron == "0 2 * * *" and ("Service", options.scheduler.split(":")[1][2:]) in resources
    (worker,) = pods["survey-dask-worker"]["containers"]
    memory = worker["command"][worker["command"].index("--memory-limit") + 1]
    assert memory == worker["resources"]["limits"]["memory"] and parse_bytes(memory) == 4 << 30
    (tmp_path / "bay.yaml").write_text(resources["ConfigMap", "survey-campaigns"]["data"]["bay.yaml"])
    assert Campaign.load(tmp_path / "bay.yaml").gates
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
