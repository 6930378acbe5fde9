"""A user's checks: which run clears a failure, what they inherit, and that they must have run."""

import shutil
import subprocess

import pytest

from support.sandbox import write_files
from support.toys import toy_project
from support.wheels import PURE, write_wheel

CHECK = "checks/test_import.py"
PASSES = "def test_it(): pass"
PUBLISH = ["publish", "--dry-run", "--folder=site", "--allow-private-index"]
INHERITS_NOTHING = """
import importlib.util, os, demo
assert not importlib.util.find_spec("stray")
assert "MY_SETTING" not in os.environ
assert os.environ["TT_VISIBLE_DEVICES"] == "1"
"""
STARTS_PYTHON = f"""
import subprocess, pytest
CODE = {INHERITS_NOTHING!r}

@pytest.fixture(scope="session")
def early(venv):
    subprocess.run([venv.python, "-c", CODE], check=True)

def test_it(venv, early):
    subprocess.run([venv.python, "-c", CODE], check=True)
"""


@pytest.fixture
def app(toys):
    """An untested set, whose check in a/recipes fails while the file `broken` exists."""
    toy_project(toys.root / "app", "app", {"src/app.py": ""})
    check = f"import os\ndef test_it(): assert not os.path.exists({str(toys.root / 'broken')!r})"
    write_files(toys.root, {"set/app.toml": '[source.app]\npath = "../app"\n[recipe.app]', f"a/recipes/{CHECK}": check})
    toys.env["TT_WHEELS_RECIPES"] = ""
    toys.build("--no-shipped-recipes", "--recipes=set", "--recipes=a/recipes")
    return toys


def git(folder, *arguments):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], cwd=folder, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(("change", "code"), [("namesake", 1), ("fixed", 0), ("moved", 0), ("cloned and fixed", 0)])
def test_only_the_same_check_clears_a_failure(app, change, code):
    first = app.root / "a/recipes"
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add a check"]):
        git(first, *command)
    (app.root / "broken").touch()
    app.run("smoke", "--recipes", first, code=1)
    (app.root / "broken").unlink()

    second = first if change == "fixed" else app.root / "b/recipes"
    if change == "moved":
        shutil.move(first, second)
    else:
        if "cloned" in change:
            git(app.root, "clone", "-q", first, second)
        write_files(second, {CHECK: PASSES})
    report = app.json("smoke", "--recipes", second)
    app.run("verify", code=code)
    assert str(app.root) not in (app.root / report["file"]).read_text()


@pytest.mark.slow
def test_a_set_is_published_only_after_its_own_checks_have_run(app):
    app.run("smoke")
    app.run(*PUBLISH, code=1)
    app.run("smoke", "--recipes=a/recipes", "--up-to=install")
    app.run(*PUBLISH, code=1)
    app.run("smoke", "--recipes=a/recipes")
    app.run(*PUBLISH)


def test_a_check_starts_python_without_the_callers_variables_and_folder(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    write_files(box.root, {"stray.py": "", "elsewhere/stray.py": "", f"own/{CHECK}": STARTS_PYTHON})
    env = {"PYTHONPATH": str(box.root / "elsewhere"), "MY_SETTING": "1", "TT_VISIBLE_DEVICES": "1"}
    checks = box.json("smoke", "--recipes=own", env=env)["levels"][1]["checks"]
    assert {check["name"]: check["status"] for check in checks}["it"] == "passed"
