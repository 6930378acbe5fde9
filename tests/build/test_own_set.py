"""The user decides what a set holds: which recipes, which Python, which requirements and which checks."""

import tomllib
from pathlib import Path

import pytest

from support.sandbox import PROJECT, lack, need, write_files
from support.toys import GREETING_PATCH, TTNN, toy_project
from support.wheels import PURE, members, write_wheel
from tt_wheels.recipe.recipes import load
from tt_wheels.wheel.metadata import requirements
from tt_wheels.wheel.reader import read_metadata

OWN = """
[source.app]
path = "../app"
[recipe.app]
[recipe.our-stack]
stack = true
"""
CHECK = """
import subprocess
from expected import GREETING
def test_the_app_greets(venv):
    assert (venv.site_packages / "app.py").exists()
    assert subprocess.check_output([venv.python, "-c", "import app; print(app.greet())"], text=True) == GREETING
"""
PUBLISH = ["publish", "--folder=site", "--allow-private-index"]


def locked(box):
    packages = tomllib.loads((box.house / "pylock.toml").read_text())["packages"]
    return {package["name"]: package["version"] for package in packages}


def required(box, name):
    return requirements(read_metadata(box.wheel(name)))


def own_project(box, code, requires=()):
    toy_project(box.root / "app", "app", {"src/app.py": code}, requires=requires)
    files = {"own.toml": OWN, "checks/test_import.py": CHECK, "checks/expected.py": "GREETING = 'a: 1\\n'"}
    write_files(box.root / "own", {**files, "conftest.py": "raise SystemExit('not ours')"})
    box.env["TT_WHEELS_RECIPES"] = str(box.root / "own")


@pytest.mark.real
def test_a_set_that_has_nothing_to_do_with_tenstorrent(box):
    need("gcc")
    if not Path("/usr/include/yaml.h").exists():
        lack("libyaml-dev is not installed")
    own_project(box, "import yaml\ndef greet(): return yaml.dump({'a': 1}, Dumper=yaml.CDumper).strip()", ["pyyaml"])
    assert len((PROJECT / "examples/pyyaml/pyyaml.toml").read_text().splitlines()) <= 15
    box.env["TT_WHEELS_RECIPES"] += f":{PROJECT / 'examples/pyyaml'}"
    imports = {"PYTHONPROFILEIMPORTTIME": "1"}
    outputs = [
        box.run("build", "--no-shipped-recipes", env=imports),
        box.run("smoke", env=imports),
        box.run(*PUBLISH, env=imports),
    ]
    assert all("tt_wheels.wheelhouse" in output for output in outputs)
    assert [wheel["name"] for wheel in box.manifest()["wheels"]] == ["app", "pyyaml", "our-stack"]
    assert box.manifest()["complete"] and "the app greets" in (box.root / "site/index.html").read_text()
    names = " ".join(members(box.wheel("pyyaml")))
    assert "pyyaml.libs/libyaml-0-" in names and "licenses/vendored/libyaml-0-2/copyright" in names
    logs = [file.read_text() for file in box.cache.glob("logs/*/*smoke-test.log")]
    assert len(logs) == 2 and all("tt_wheels.smoke.environment.venv" in log for log in logs)
    pages = [(box.root / "site" / name).read_text() for name in ("index.html", "manifest.json")]
    for text in [*outputs, *logs, *pages]:
        text = text.replace(str(box.root), "").replace(box.root.name, "").lower()
        assert not [word for word in ("tenstorrent", " card", "sfpi") if word in text]
    assert "a rebuild gave the same bytes" in box.run("verify", "--rebuild")


def test_an_own_check_runs_holds_back_delivery_and_is_missed_aloud(toys):
    own_project(toys, "def greet(): return 'wrong'")
    assert "the app greets: assert 'wrong" in toys.run("build", "--no-shipped-recipes", code=1)
    assert not list(toys.house.glob("*.whl")) and not list(toys.root.glob("own/**/__pycache__"))
    write_files(toys.root, {"app/src/app.py": "def greet(): return 'a: 1'"})
    toys.build("--no-shipped-recipes")
    toys.run(*PUBLISH, code=1)
    assert "own checks (test_import.py) are not run" in toys.run("smoke", env={"TT_WHEELS_RECIPES": ""})
    toys.run(*PUBLISH, code=1)


def test_a_failing_check_of_the_rehearsal_sets_the_exit_code(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    write_files(box.root, {"own/checks/test_rehearsal.py": "def test_it(venv): assert 1 == 2"})
    assert box.json("smoke", "--recipes=own", code=1)["levels"][3]["status"] == "failed"


def test_a_set_without_the_models_wheel_is_complete_and_its_page_says_so(full_set):
    full_set.run("build", "--without=tt_metal_models", "--up-to=import")
    assert full_set.manifest()["complete"] and not list(full_set.house.glob("tt_metal_models*"))
    full_set.run(*PUBLISH, "--require=import")
    assert "Left out of this set by choice: tt-metal-models" in (full_set.root / "site/index.html").read_text()

    full_set.build("vllm")
    assert full_set.manifest()["complete"] and "tt-metal-models" in full_set.manifest()["left_out"]
    full_set.build("vllm", "--without=vllm", code=2)


def test_a_recipe_that_is_off_is_taken_in_by_with(toys):
    toys.add_recipes("[recipe.tt-metal-models]\nenabled = false\n[recipe.vllm-tt-plugin]\nenabled = false\n")
    toys.build("--strict")
    assert toys.manifest()["complete"] and {"tt-metal-models", "vllm-tt-plugin"} <= set(toys.manifest()["left_out"])
    toys.build("--with=vllm-tt-plugin", "--source=vllm-tt-plugin=plugin")
    toys.build("ttnn")
    assert toys.wheel("vllm-tt-plugin").exists() and toys.manifest()["complete"]


def test_requires_extras_and_constraints_reach_the_wheels_and_the_lock(toys):
    for name, version in (("added", "1"), ("stacked", "1"), ("optional", "1"), ("pandas", "2.1.0")):
        toys.release(write_wheel(toys.root / "files", {}, name=name, version=version, tag=PURE))
    toy_project(toys.root / "app", "app", {}, requires=["optional; extra == 'runtime'"])
    toys.add_recipes("""
        [source.app]
        path = "../app"
        [recipe.app]
        extras = ["runtime"]
        [recipe.ttnn]
        requires = ["added>=1"]
        [recipe.tt-serving-stack]
        requires = ["stacked"]
        constraints = ["pandas<2.2", "torch<99"]
    """)
    toys.build("ttnn", "app")
    assert "added>=1" in required(toys, "ttnn") and "+" in toys.record("ttnn")["version"]
    assert {"stacked", f"app[runtime]=={toys.record('app')['version']}"} < set(required(toys, "tt-serving-stack"))
    found = locked(toys)
    assert {"added", "stacked", "optional"} < found.keys() and found["pandas"] == "2.1.0" and "torch" not in found
    toys.run("verify", "--rebuild")


@pytest.mark.slow
def test_another_python_gets_its_own_official_wheel_and_lock(toys):
    for tag in ("cp310", "cp312"):
        files = {**TTNN, "ttnn/tag": tag}
        toys.release(
            write_wheel(
                toys.root / "files", files, name="ttnn", version="0.90.0", tag=f"{tag}-none-any", requires=["pandas"]
            )
        )
    toys.build("ttnn", "vllm", "--pin=ttnn=0.90.0")
    output = toys.run("build", "ttnn", "--pin=ttnn=0.90.0", "--python=3.10", "--up-to=import")
    assert toys.wheel("ttnn").name == "ttnn-0.90.0-cp310-none-any.whl" and "made for Python 3.12" in output
    assert 'requires-python = "==3.10.*"' in (toys.house / "pylock.toml").read_text()
    assert toys.json("smoke", "--up-to=install")["host"]["python"].startswith("3.10.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more/app.toml", OWN),
        ("app.toml.txt", OWN),
        ("APP.TOML", OWN),
        ("pyproject.toml", "[tool.tt-wheels]\n"),
        ("Patches/vllm/1.patch", GREETING_PATCH),
        ("vllm/1.diff", GREETING_PATCH),
        ("patches/vllm/series/1.patch", GREETING_PATCH),
        ("vllm/1.py", "def edit(source): ..."),
        ("checks/test_app.py", "def test_it(): ..."),
        ("checks/import_test.py", "def test_it(): ..."),
        ("tests/test_import.py", CHECK),
        ("test_import.py", CHECK),
    ],
)
def test_a_file_that_looks_meant_for_us_and_is_not_read_is_named(tmp_path, name, content):
    harmless = {"README.md": "[recipe.x]", "checks/helper.py": "", "app/pyproject.toml": "", "app/own.patch": ""}
    write_files(tmp_path, {"a.toml": "", **harmless, name: content})
    (warning,) = load([tmp_path]).warnings
    assert warning.startswith(f"{tmp_path / name} is not read")


def test_help_gives_the_forms_and_the_names(box):
    write_files(box.root, {"own/own.toml": OWN})
    text = " ".join(box.run("build", "--help", env={"TT_WHEELS_RECIPES": "own"}).split())
    assert "--source NAME=URL@REF" in text and "app, tt-metal, tt-metal-models" in text.replace("- ", "-")
