"""What one smoke test keeps for the next, what it must not, and testing an environment that exists."""

import json
import random

import pytest

from support.sandbox import snapshot, write_files
from support.toys import PLUGIN, TTNN
from support.wheels import PURE, uv, venv_with, write_wheel

BALLAST = {"demo/ballast": random.Random(0).randbytes(600_000)}  # or the wheel is too small to be kept unpacked


def evidence_count(box):
    return len(list(box.house.glob("evidence/*.json")))


@pytest.mark.slow
def test_a_second_run_compiles_and_unpacks_nothing(toys):
    def kept():
        files = [*toys.cache.glob("smoke/**/*.py*"), *toys.root.glob("uv/archive-*/*/ttnn")]
        return {file: file.lstat().st_mtime_ns for file in files}

    toys.release_ttnn("0.80.0", {**TTNN, **BALLAST})
    toys.run("build", "ttnn", "vllm", "--pin=tt-metal=0.80.0", "--up-to=import")
    before = kept()
    assert any("ttnn" in file.parts and file.suffix == ".py" for file in before)
    assert any(file.name.startswith("__init__.cpython-312") and "vllm" in file.parts for file in before)
    toys.run("smoke", "--up-to=import")
    assert kept() == before


@pytest.mark.slow
def test_bytecode_of_a_working_wheel_does_not_pass_a_broken_one_of_the_same_size(box):
    for code, exit_code in (("1 / 1", 0), ("1 / 0", 1), ("1 / 2", 0), ("1 / 3", 0)):
        write_wheel(box.house, {"demo/__init__.py": code, **BALLAST}, tag=PURE)
        box.run("smoke", code=exit_code)
    assert len(list(box.cache.glob("smoke/kept/*/demo/*"))) == 2 * 3


def test_a_wheel_that_rewrites_itself_once_fails_every_time(box):
    code = "import pathlib\nflag = pathlib.Path(__file__).with_name('flag')\nflag.read_text() or flag.write_text('x')"
    write_wheel(box.house, {"demo/__init__.py": code, "demo/flag": "", **BALLAST}, tag=PURE)
    for _ in range(2):
        assert "wrote into site-packages: demo/flag" in box.run("smoke", code=1)


@pytest.mark.slow
def test_a_build_reuses_evidence_only_while_everything_is_the_same(toys):
    counts = toys.root / "runs"
    check = f"def test_it(venv): open({str(counts)!r}, 'a').write('{{}}')"
    write_files(toys.recipes, {"checks/test_import.py": check.format("i")})
    build = ["build", "ttnn", "--up-to=import"]
    toys.run(*build)
    output = toys.run(*build, "--require=import")
    assert "Reused from" in output and "passed up to import" in output
    assert counts.read_text() == "i" and evidence_count(toys) == 1

    toys.run("smoke", "--up-to=import")
    write_files(toys.recipes, {"checks/test_import.py": check.format("j")})
    toys.run(*build)
    assert counts.read_text() == "iij"

    for file in toys.house.glob("evidence/*.json"):
        file.write_text(file.read_text().replace('"passed"', '"failed"'))
    toys.run(*build)
    toys.add_recipes('[recipe.tt-serving-stack]\nconstraints = ["numpy<1.27"]\nrequires = ["torch"]')
    toys.run(*build)
    assert counts.read_text() == "iijjj"


@pytest.mark.slow
def test_a_check_that_needs_hardware_runs_although_nothing_changed(toys):
    counts = toys.root / "runs"
    for level in ("import", "device"):
        check = f"def test_it(venv): open({str(counts)!r}, 'a').write('{level} ')"
        write_files(toys.recipes, {f"checks/test_{level}.py": check})
    toys.run("build", "vllm")
    levels = toys.json("build", "vllm")["levels"]
    assert counts.read_text() == "import device device "
    assert [level["status"] for level in levels[:2]] == ["passed", "passed"]


@pytest.fixture
def editable(toys):
    """A venv with the toy ttnn and vLLM from wheels, and the plugin from its checkout."""
    toys.build("ttnn", "vllm")
    python = venv_with(toys.root / "dev")
    uv("pip", "install", "-q", "--python", python, *toys.house.glob("*.whl"), env=toys.env)
    files = {
        "plugin.pth": str(toys.plugin / "src"),
        "vllm_tt_plugin-0.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: vllm-tt-plugin\nVersion: 0.1\n",
        "vllm_tt_plugin-0.1.dist-info/entry_points.txt": PLUGIN["entry_points.txt"],
    }
    write_files(toys.root / "dev/lib/python3.12/site-packages", files)
    return toys


@pytest.mark.slow
def test_an_existing_venv_is_tested_as_it_is_and_counts_for_no_wheel(editable):
    write_files(editable.plugin, {"src/vllm_tt_plugin/worker.py": ""})
    before = snapshot(editable.root / "dev"), snapshot(editable.plugin)
    report = editable.json("smoke", "--venv=dev", "--up-to=import", "--evidence=wheelhouse/evidence")
    assert {check["name"]: check["status"] for check in report["levels"][1]["checks"]}["the worker imports"] == "passed"
    assert (snapshot(editable.root / "dev"), snapshot(editable.plugin)) == before
    assert json.loads(next(editable.house.glob("evidence/*.json")).read_text())["wheels"] == {}
    assert editable.json("verify")["levels"][1]["status"] == "not run"

    write_files(editable.plugin, {"src/vllm_tt_plugin/worker.py": "import absent"})
    assert "No module named 'absent'" in editable.run("smoke", "--venv=dev", "--up-to=import", code=1)
    editable.run("smoke", "--venv=plugin", code=2)


def test_the_modules_are_imported_once_whatever_other_checks_come_between(box):
    counts = box.root / "imports"
    write_wheel(box.house, {"demo.py": f"open({str(counts)!r}, 'a').write('x')"}, tag=PURE)
    write_files(box.root, {"own/checks/test_import.py": "def test_it(venv): assert venv.python.exists()"})
    box.run("smoke", "--recipes=own")
    assert counts.read_text() == "x"
