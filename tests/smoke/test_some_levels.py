"""`smoke --only`, and a smoke test that is interrupted."""

import json
import signal

import pytest

from support.sandbox import wait_for, write_files
from support.wheels import PURE, write_wheel


def statuses(report):
    return {level["level"]: level["status"] for level in report["levels"] if level["status"] != "not run"}


def test_only_installs_and_runs_the_named_levels(box):
    write_wheel(box.house, {"demo.py": "1 / 0"}, tag=PURE)
    checks = {f"own/checks/test_{level}.py": "def test_it(venv): pass" for level in ("mock", "device")}
    write_files(box.root, {**checks, "own/checks/test_rehearsal.py": "def test_it(): assert False"})
    report = box.json("smoke", "--recipes=own", "--no-shipped-recipes", "--only=mock", "--only=device")
    assert statuses(report) == {"install": "passed", "mock": "passed", "device": "passed"}
    assert report["levels"][1]["cause"] == "not asked for" and report["conditions"] is None
    assert "mock was required" in box.run("smoke", "--only=mock", code=3)


@pytest.mark.parametrize("other", ["--up-to=import", "--require=import", "--url=http://127.0.0.1:1"])
def test_only_refuses_an_option_that_contradicts_it(box, other):
    assert "--only" in box.run("smoke", "--only=mock", other, code=2)


def test_an_interrupted_run_keeps_the_levels_that_it_finished(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    hangs = (
        f"import time\ndef test_quick(): pass\ndef test_slow(): open({str(box.root / 'began')!r}, 'w'); time.sleep(99)"
    )
    write_files(box.root, {"own/checks/test_mock.py": hangs})
    process = box.start("smoke", "--recipes=own", "--no-shipped-recipes")
    wait_for((box.root / "began").exists)
    process.send_signal(signal.SIGINT)
    assert "evidence of the finished levels" in process.communicate()[1] and process.returncode == 130
    (file,) = box.house.glob("evidence/*.json")
    report = json.loads(file.read_text())
    assert statuses(report) == {"install": "passed", "import": "passed"}
    assert report["levels"][2]["reason"] == "interrupted"
    assert report["conditions"] is None and report["own_checks"] == []
