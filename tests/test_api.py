"""`tt_wheels.api`: results, errors, threads and types."""

import copy
import dataclasses
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.sandbox import PROJECT, write_files
from support.toys import toy_project
from support.wheels import gcc, uv, write_wheel
from tt_wheels import api

WAITS = """
import pathlib, time
root = pathlib.Path({root!r})
(root / "{name}.started").touch()
while not (root / {awaited!r}).exists():
    time.sleep(0.02)
"""
CALLER = """
from pathlib import Path
from tt_wheels import api

path: Path = api.repair("a.whl", "out", exclude=["libx*"], lib_dirs=[Path("lib")]).path
sound: bool = api.audit(path).sound
codes: list[str] = [finding.code for finding in api.audit(path).findings]
status: str = api.build("w", recipes=["r"], pins={"vllm": "0.26.0"}, up_to="import").levels["import"].status
problems: int = len(api.verify("w").problems)
api.smoke("w", up_to="no such level")
wrong: int = api.verify("w").levels["mock"].status
"""


@pytest.fixture
def in_process(toys, monkeypatch):
    for name in set(os.environ) - set(toys.env):
        monkeypatch.delenv(name)
    for name, value in toys.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(toys.root)
    return toys


def own_set(toys, name, files):
    toy_project(toys.root / name, name, {f"src/{name}.py": "", **files})
    return write_files(
        toys.root / f"{name}-recipes", {"a.toml": f'[source.{name}]\npath = "../{name}"\n[recipe.{name}]'}
    )


def test_two_builds_in_two_threads_each_give_their_own_result(in_process, capfd):
    root = in_process.root
    waits = {"good": "bad.failed", "bad": "good.started"}
    scripts = {name: WAITS.format(root=str(root), name=name, awaited=awaited) for name, awaited in waits.items()}
    scripts["bad"] += "raise SystemExit('no luck')"
    with ThreadPoolExecutor(2) as pool:
        builds = {}
        for name, script in scripts.items():
            recipes = [own_set(in_process, name, {"before.py": script})]
            builds[name] = pool.submit(api.build, f"{name}-house", recipes=recipes, shipped_recipes=False)
        failure = builds["bad"].exception()
        (root / "bad.failed").touch()
    assert isinstance(failure, api.Failed) and "no luck" in failure.excerpt
    result = builds["good"].result()
    assert result.delivered and result.levels["import"].status == "passed"
    assert [wheel.name for wheel in result.manifest.wheels] == ["good"]
    assert not api.verify("good-house").problems
    assert capfd.readouterr() == ("", "")


def test_a_failed_check_is_a_result(in_process):
    recipes = [own_set(in_process, "app", {"src/app.py": "1 / 0"})]
    result = api.build("house", recipes=recipes, shipped_recipes=False)
    assert not result.delivered and result.levels["import"].status == "failed"
    api.build("house", recipes=recipes, shipped_recipes=False, smoke=False)
    assert api.smoke("house", up_to="mock").levels["import"].status == "failed"
    assert api.verify("house").problems


def test_results_can_be_sent_and_copied_and_one_value_stands_for_a_list(in_process, monkeypatch):
    recipes = own_set(in_process, "app", {})
    built = api.build("house", names="app", recipes=recipes.name, shipped_recipes=False, require="import")
    (wheel,) = in_process.root.glob("house/*.whl")
    tested = api.smoke("house", recipes=recipes, require="install", up_to="install", serve_env="A=b")
    repaired = api.repair(
        write_wheel(in_process.root, {"a.so": gcc(in_process.root / "a.so", "")}), "out", lib_dirs="."
    )
    planned = api.build("house", recipes=recipes, shipped_recipes=False, dry_run=True)
    for result in (built, planned, tested, repaired, api.verify("house"), api.audit(wheel, exclude="libx*")):
        assert pickle.loads(pickle.dumps(result)) == result
        assert copy.deepcopy(result) == result
        assert dataclasses.asdict(result)

    monkeypatch.chdir(recipes)
    assert (built.wheelhouse / built.manifest.wheels[0].file).is_file()
    assert tested.file.is_file() and repaired.path.is_file()


def test_repair_and_audit(tmp_path):
    library = gcc(tmp_path / "lib/libouter.so.1", "")
    wheel = write_wheel(tmp_path, {"demo/inner.so": gcc(tmp_path / "inner.so", "", needs=[library])})
    assert "missing-library" in [finding.code for finding in api.audit(wheel).findings]
    with pytest.raises(api.Failed, match="libouter"):
        api.repair(wheel, tmp_path / "out")
    result = api.repair(str(wheel), tmp_path / "out", lib_dirs=[library.parent])
    assert api.audit(result.path).sound and result.vendored[0].origin == str(library)


@pytest.mark.parametrize(
    "call",
    [
        lambda: api.repair("absent.whl", "out"),
        lambda: api.audit("absent.whl"),
        lambda: api.verify("absent"),
        lambda: api.smoke("absent"),
        lambda: api.build(up_to="everything"),
        lambda: api.build(recipes=["absent"]),
        lambda: api.build(pins={"absent": "1"}),
        lambda: api.build("gitconfig"),
    ],
)
def test_bad_input_is_one_kind_of_error(in_process, call):
    with pytest.raises(api.BadInput):
        call()


@pytest.mark.slow
def test_mypy_checks_a_caller_of_the_installed_package(tmp_path):
    uv("pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--prefix", tmp_path / "prefix", PROJECT)
    write_files(tmp_path, {"caller.py": CALLER})
    env = {**os.environ, "PYTHONPATH": str(next(tmp_path.glob("prefix/lib/*/site-packages")))}
    command = [sys.executable, "-m", "mypy", "--strict", "caller.py"]
    output = subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True).stdout
    assert [line.split(":")[:2] for line in output.splitlines() if "error:" in line] == [
        ["caller.py", "10"],
        ["caller.py", "11"],
    ], output
