"""One rule gives every verdict, and every command agrees with it."""

import json
import random
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.sandbox import write_files
from support.toys import toy_project
from tt_wheels.cli.levels import smoke_summary
from tt_wheels.levels import LADDER
from tt_wheels.records import Check, Evidence, LevelResult
from tt_wheels.wheelhouse import verdict

CHECKS = ("first", "second", "third")
PLANNED_CHECKS = """
import ctypes, json, pathlib, pytest
for name, ending in json.loads(pathlib.Path(__file__).with_name("plan.json").read_text()).items():
    def check(ending=ending):
        if ending == "crash":
            ctypes.CDLL(None).exit(0)
        if ending == "not run":
            pytest.skip("not today")
        assert ending == "passed"
    globals()[f"test_{name}"] = check
"""


@dataclass
class Run:
    machine: str
    mesh: str
    endings: dict
    """By check: passed, failed or not run. A check that is missing was not collected."""
    proving: tuple


def by_the_rule(history):
    latest = {}
    for run in history:
        for name, ending in run.endings.items():
            if ending != "not run":
                latest[run.machine, run.mesh.lower(), name] = ending
    if "failed" in latest.values():
        return "failed"
    for run in history:
        if {run.endings[name] for name in run.proving} == {"passed"} and "failed" not in run.endings.values():
            return "passed"
    return "not run"


def status(levels, name):
    return next(level["status"] for level in levels if level["level"] == name)


def as_evidence(run):
    checks = [Check(name=name, status=ending, proves=name in run.proving) for name, ending in run.endings.items()]
    level = LevelResult(level="device", status="not run", checks=checks)
    machine, host_name = run.machine
    return Evidence(
        created="", wheels={}, machine=machine, host_name=host_name, host={}, tested={"mesh": run.mesh}, levels=[level]
    )


def test_random_histories_are_judged_by_the_rule():
    seeded = random.Random(19)
    seen = set()
    for _ in range(2000):
        history = []
        for _ in range(seeded.randint(1, 5)):
            names = seeded.sample(CHECKS, seeded.randint(1, 3))
            endings = {name: seeded.choice(["passed"] * 4 + ["failed", "not run"]) for name in names}
            proving = tuple(name for name in names if name != "third")
            history.append(
                Run(seeded.choice(["ax", "ay", "bx"]), seeded.choice(["P150", "p150", "P300"]), endings, proving)
            )
        levels = verdict.of_runs({Path(str(number)): as_evidence(run) for number, run in enumerate(history)})
        assert status(map(dict, levels), "device") == by_the_rule(history), history
        seen.add(by_the_rule(history))
    assert len(seen) == 3


def as_it_runs(plan):
    """A check that ends the process fails, and so does each check after it."""
    endings = {}
    has_crashed = False
    for name, ending in plan.items():
        has_crashed |= ending == "crash"
        endings[name] = "failed" if has_crashed else ending
    return endings


@pytest.mark.slow
def test_smoke_build_verify_publish_and_the_page_agree(toys):
    toy_project(toys.root / "app", "app", {"src/app.py": ""})
    files = {"app.toml": '[source.app]\npath = "../app"\n[recipe.app]', "checks/test_device.py": PLANNED_CHECKS}
    toys.env["TT_WHEELS_RECIPES"] = str(write_files(toys.root / "own", files))
    toys.build("--no-shipped-recipes")
    seeded = random.Random(3)
    history = []
    seen = set()
    for _ in range(6):
        names = sorted(seeded.sample(CHECKS, seeded.randint(1, 3)))
        plan = {name: seeded.choice(["passed"] * 5 + ["failed", "not run", "crash"]) for name in names}
        write_files(toys.root, {"own/checks/plan.json": json.dumps(plan)})
        endings = as_it_runs(plan)
        run = Run("here", "", endings, tuple(name for name in names if endings[name] != "not run"))
        history.append(run)
        if seeded.random() < 0.5:
            code = int(by_the_rule(history) == "failed")
            assert status(toys.json("build", "--no-shipped-recipes", code=code)["levels"], "device") == by_the_rule(
                history
            )
        else:
            report = toys.json("smoke", code=int(by_the_rule([run]) == "failed"))
            assert status(report["levels"], "device") == by_the_rule([run])
            assert status(report["verdict"], "device") == by_the_rule(history)
            if seeded.random() < 0.3:
                run.machine = "twin"
                file = toys.root / report["file"]
                file.write_text(json.dumps({**json.loads(file.read_text()), "host_name": "twin"}))

        expected = by_the_rule(history)
        seen.add(expected)
        assert status(toys.json("verify", code=int(expected == "failed"))["levels"], "device") == expected
        toys.run("publish", "--dry-run", "--folder=site", "--require=device", code=int(expected != "passed"))
        toys.run("index", "-o", "page")
        assert f'device</th><td class="status {expected}">' in (toys.root / "page/index.html").read_text()
    assert len(seen) > 1


def test_the_time_of_a_verdict_grows_with_the_runs_and_no_faster():
    def seconds(count):
        history = [Run(("a", f"host {number}"), "P150", {"first": "failed"}, ()) for number in range(count)]
        runs = {Path(str(number)): as_evidence(run) for number, run in enumerate(history)}
        start = time.process_time()
        levels = verdict.of_runs(runs)
        used = time.process_time() - start
        assert len(levels[LADDER.index("device")].failed_in) == count
        return used

    assert min(seconds(4000) for _ in range(3)) < 40 * seconds(400)


@pytest.mark.parametrize(
    ("passed", "without_checks", "summary"),
    [
        (["install", "import"], [], "passed up to import"),
        (["install", "import", "device"], ["mock", "rehearsal", "simulator"], "passed up to device"),
        (["install", "import", "device"], [], "passed install, import, device"),
        (["device"], [], "passed device"),
        ([], [], "not run"),
    ],
)
def test_the_summary_claims_no_level_that_was_not_run(passed, without_checks, summary):
    levels = []
    for name in LADDER:
        cause = "no check" if name in without_checks else None
        levels.append(LevelResult(level=name, status="passed" if name in passed else "not run", cause=cause))
    assert smoke_summary(levels) == summary
