"""The examples in the docs run, page by page and in order, in a folder that holds the demo.

A `sh` or `python` block is executed, unless a comment above it says why not. A `yaml` block is saved under the
name in its first line, or else checked as a campaign.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from segeval_dist import Campaign
from segeval_dist.lab.demo import write_demo
from segeval_dist.measures import SCORES
from segeval_dist.result.catalogue import catalogue_markdown
from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*?-->\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo") / "segeval-demo").parent


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, demo, tmp_path, own_home, request):
    text = page.read_text()
    shutil.copytree(demo, tmp_path / demo.name)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if "segeval run" in text or "segeval demo" in text:
        environment["PREFECT_API_URL"] = request.getfixturevalue("prefect_server")
    for skipped, language, code in BLOCK.findall(text):
        if language == "yaml" and not skipped:
            name = re.match(r"# (\S+\.yaml)\n", code)
            file = tmp_path / (name[1] if name else "example.yaml")
            file.write_text(code)
            Campaign.load(file)
        elif language in ("sh", "python") and not skipped:
            command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_reference_page_is_current_and_every_score_has_a_formula():
    assert (ROOT / "docs/scores.md").read_text() == catalogue_markdown() + "\n"
    text = (ROOT / "docs/measures.md").read_text()
    assert [key for key in SCORES if not re.search(rf"\b{key}\b", text)] == []


def test_the_thinning_example_gives_the_documented_choices():
    done = subprocess.run([sys.executable, ROOT / "examples/thinning.py"], capture_output=True, text=True, check=True)
    without_scores = re.compile(r" \(\d\.\d+\)")
    assert without_scores.sub("", done.stdout) in without_scores.sub("", (ROOT / "docs/merging.md").read_text())
