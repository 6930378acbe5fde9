"""With no option given, a build delivers no stale wheel, and exposes no private file."""

import stat

import pytest

from support.own_project import OwnProject
from support.sandbox import write_files
from support.toys import TTNN


@pytest.fixture
def project(box, monkeypatch):
    return OwnProject(box, monkeypatch)


def test_an_upgraded_system_package_builds_the_wheel_again(box, project, monkeypatch):
    header = box.root / "usr/include/demo.h"
    write_files(project.folder, {"before.py": f"import shutil; shutil.copy({str(header)!r}, 'src/demo')"})
    monkeypatch.setenv("DPKG_ADMINDIR", str(box.root / "dpkg"))
    for version in ("1", "2"):
        write_files(box.root, {"usr/include/demo.h": version, "dpkg/status": f"Version: {version}"})
        assert project.shipped()["demo/demo.h"] == version.encode()


def test_ignored_files_that_reach_the_wheel_are_named_on_every_run(box, project):
    box.commit(project.folder, {".gitignore": "*.cfg\nnotes/\n"})
    write_files(project.folder, {"src/demo/local.cfg": "x", "notes/plan.txt": "y", "src/demo/new.py": "z = 1"})
    for _ in range(2):
        report = project.command().partition("Please note")[2]
        assert "src/demo/local.cfg" in report and "plan.txt" not in report and "new.py" not in report


def test_no_other_user_can_reach_the_copy_of_a_source(box, project):
    write_files(project.folder, {"before.py": "raise SystemExit(1)", "private": ""})
    (project.folder / "private").chmod(0o600)
    project.command(code=1)
    (copy,) = box.cache.rglob("private")
    folders = [folder for folder in copy.parents if folder.is_relative_to(box.cache)]
    assert any(not folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders)


def test_the_first_install_command_gives_what_was_tested(toys):
    constraint = write_files(toys.root, {"bounds.txt": "transformers<5.20"}) / "bounds.txt"
    output = toys.build("vllm", env={"UV_CONSTRAINT": str(constraint)})
    assert "pylock.toml" in next(line for line in output.splitlines() if " pip install " in line)


@pytest.mark.parametrize("text", ["a = " + "[" * 5000 + "]" * 5000, "recipe.demo.env." + "a." * 5000 + "a = 1"])
def test_a_file_that_is_nested_too_deeply_is_bad_input(box, project, text):
    write_files(project.folder, {"pyproject.toml": "a = " + "[" * 5000 + "]" * 5000})
    assert "pyproject.toml" in project.command(code=2)
    write_files(project.recipes, {"demo.toml": text})
    assert "demo.toml" in project.command(code=2)


def test_a_forks_release_is_compared_with_upstreams(toys):
    """Its tag of that name may have other files."""
    toys.reach_github()
    toys.release_ttnn("0.90.0", {**TTNN, "ttnn/extra.py": "VALUE = 1\n"})
    toys.commit(toys.metal, {"ttnn/ttnn/extra.py": "VALUE = 1\n"}, tag="v0.90.0")
    toys.git(toys.root, "clone", "--no-tags", toys.metal, "fork")
    toys.commit(toys.root / "fork", {"ttnn/ttnn/extra.py": "VALUE = 2\n"}, tag="v0.90.0")
    toys.add_recipes(f'[source.tt-metal]\ngit = "{toys.root / "fork"}"\nversion = "0.90.0"\n')
    toys.build("ttnn")
    assert [file["origin"] for file in toys.record("ttnn")["overlay"]["files"]] == ["ttnn/ttnn/extra.py"]


def test_a_changed_constraints_file_on_a_server_locks_again(toys):
    for version in ("2.1.0", "2.2.0"):
        write_files(toys.root, {"bounds.txt": "-c more.txt", "more.txt": f"pandas=={version}"})
        toys.build("ttnn", env={"UV_CONSTRAINT": f"{toys.server.url}/bounds.txt"})
        assert f"pandas=={version}" in (toys.house / "requirements.txt").read_text()
