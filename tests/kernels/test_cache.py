"""Compiled kernels on disk are never stale and never each other's."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from segeval_dist.kernels import cache
from segeval_dist.kernels.jit import kernel
from tests.support.helpers import ROOT


def first_plus_size(values):
    return values[0] + values.itemsize


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """The kernel as a new process would have it."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: kernel(first_plus_size)


def answers(compiled):
    return [compiled(np.ones(1, kind)) for kind in ("u1", "i8")], sum(compiled.stats.cache_hits.values())


@pytest.mark.parametrize("damage", ["swap", "cut"])
def test_files_that_are_swapped_or_torn_are_compiled_again(fresh, tmp_path, damage):
    assert [answers(fresh()), answers(fresh())] == [([2, 9], 0), ([2, 9], 2)]
    files = list(tmp_path.glob("cache/*/*"))
    for file, content in zip(files, [file.read_bytes() for file in reversed(files)], strict=True):
        file.write_bytes(content if damage == "swap" else file.read_bytes()[:-1])
    assert [answers(fresh()), answers(fresh())] == [([2, 9], 0), ([2, 9], 2)]


def test_another_processor_has_other_files(fresh, monkeypatch):
    answers(fresh())
    codegen = type(fresh().targetctx.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda _: ("another", "processor", ""))
    assert answers(fresh()) == ([2, 9], 0)


def test_it_works_without_a_folder_to_write_to(fresh, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert [answers(fresh()), answers(fresh())] == [([2, 9], 0)] * 2


def test_it_works_for_a_user_without_a_home(monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert answers(kernel(first_plus_size)) == ([2, 9], 0)


def test_an_edited_kernel_changes_those_that_call_it(tmp_path):
    package = tmp_path / "segeval_dist"
    shutil.copytree(ROOT / "segeval_dist/kernels", package / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("whole_files.py", "values.py", "window.py"):
        shutil.copy(ROOT / "segeval_dist" / name, package)
    (package / "__init__.py").touch()
    head = "from segeval_dist.kernels.jit import kernel\n"
    (package / "kernels/caller.py").write_text(f"{head}from .callee import inner\n@kernel\ndef outer(): return inner()")
    script = "from segeval_dist.kernels.caller import outer; print(outer(), len(outer.stats.cache_hits))"
    printed = []
    for number in (1, 22, 22):
        (package / "kernels/callee.py").write_text(f"{head}@kernel\ndef inner(): return {number}")
        options = {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, "text": True}
        printed.append(subprocess.check_output([sys.executable, "-c", script], **options).split())
    assert printed == [["1", "0"], ["22", "0"], ["22", "1"]]


def test_the_version_covers_every_file_that_kernels_import():
    lines = (line for file in (ROOT / "segeval_dist/kernels").glob("*.py") for line in file.read_text().splitlines())
    imported = {line.split()[1].split(".")[1] for line in lines if line.startswith("from segeval_dist.")}
    assert imported - {"kernels", "whole_files"} == {name.removesuffix(".py") for name in cache.USED_BY_KERNELS}
