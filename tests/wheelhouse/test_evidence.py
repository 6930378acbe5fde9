"""Which evidence counts, and what is the host's fault and not the wheels'."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import pytest

from support.sandbox import write_files
from support.wheels import PURE, gcc, write_wheel
from tt_wheels.records import Evidence, LevelResult
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python
from tt_wheels.wheelhouse import verdict


def level(report, name):
    return next(each for each in report["levels"] if each["level"] == name)


def test_evidence_is_tied_to_the_lock(toys):
    toys.run("build", "ttnn", "--up-to=import")
    assert level(toys.json("verify"), "import")["notes"] == []
    wheels = sorted(toys.house.glob("*.whl"))

    broken = {"pandas.py": "raise ImportError"}
    toys.release(write_wheel(toys.root / "files", broken, name="pandas", version="3.0", tag=PURE))
    toys.run("clean", "--all")
    toys.run("build", "ttnn", "--no-smoke", env={"UV_NO_CACHE": "1"})
    assert sorted(toys.house.glob("*.whl")) == wheels
    assert level(toys.json("verify"), "import")["status"] == "not run"

    (file,) = toys.house.glob("evidence/*.json")
    as_released = json.loads(file.read_text())
    for key in ("lock", "machine", "tested", "host_name", "dependencies"):
        del as_released[key]
    file.write_text(json.dumps(as_released))
    result = level(toys.json("verify"), "import")
    assert result["status"] == "passed" and verdict.NOT_TIED in result["notes"]


def device_run(status, machine, **changes):
    host = {"system": "Linux 6.8", "cards": ["p150a"], "firmware": ["18.0"], **changes}
    levels = [LevelResult(level="device", status=status)]
    return Evidence(created="", wheels={}, machine=machine, host=host, levels=levels)


@pytest.mark.parametrize(
    ("failed_on", "passed_on", "changes", "expected"),
    [
        ("a", "a", {"firmware": ["19.0"], "system": "Linux 6.11"}, "passed"),
        (None, "a", {"firmware": ["19.0"]}, "passed"),
        ("a", "b", {}, "passed"),
        ("a", "b", {"firmware": ["19.0"]}, "failed"),
        ("a", "a", {"cards": ["n150"]}, "failed"),
        (None, None, {"system": "Linux 6.11"}, "failed"),
    ],
)
def test_old_evidence_tells_machines_apart_as_its_release_did(failed_on, passed_on, changes, expected):
    runs = {Path("1"): device_run("failed", failed_on), Path("2"): device_run("passed", passed_on, **changes)}
    assert {each.level: each.status for each in verdict.of_runs(runs)}["device"] == expected


def test_a_sign_of_a_full_disk_is_a_hint_on_a_failure(box):
    write_wheel(box.house, {"demo.py": "open('/dev/full', 'wb', buffering=0).write(b'x')"}, tag=PURE)
    report = box.json("smoke", "--mesh=P150", "--model=org/model", code=1)
    stored = json.loads((box.root / report["file"]).read_text())
    assert level(stored, "import")["status"] == "failed"
    assert "tt-wheels clean" in level(stored, "import")["checks"][0]["reason"]
    assert stored["tested"] == {"mesh": "P150", "model": "org/model"}


def test_a_python_that_needs_ld_library_path_gets_only_its_own_libraries(box):
    own = gcc(box.root / "libraries/libown.so", "")
    gcc(box.root / "libraries/libother.so", "")
    real = find_python(Target("3.12")).executable.resolve()
    python = box.root / "python/bin/python3"
    write_files(box.root, {"python/bin/python3": real.read_bytes()})
    python.chmod(0o755)
    (box.root / "python/lib").symlink_to(real.parents[1] / "lib")
    patchelf = shutil.which("patchelf", path=sysconfig.get_path("scripts"))
    Runner().run([patchelf, "--add-needed", own.name, python])

    code = "import ctypes\ntry: ctypes.CDLL('libother.so')\nexcept OSError: pass\nelse: raise ImportError('lent')"
    write_wheel(box.house, {"demo.py": code}, tag=PURE)
    search_path = f"{own.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    report = box.json("smoke", env={"TT_WHEELS_PYTHON": str(python), "LD_LIBRARY_PATH": search_path})
    assert level(report, "import")["status"] == "passed"


@pytest.mark.parametrize("depth", [150, 5000])
@pytest.mark.parametrize(("pattern", "key"), [("manifest.json", "recipe"), ("evidence/*.json", "host")])
def test_deeply_nested_json_is_bad_input(full_set, pattern, key, depth):
    (file,) = full_set.house.glob(pattern)
    nested = "[" * depth + "]" * depth
    file.write_text(file.read_text().replace(f'"{key}": {{', f'"{key}": {{"deep": {nested},', 1))
    assert file.name in full_set.run("verify", code=2)
