"""Run the pytest checks that fit a set of wheels, and sum them up by level."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tt_wheels.host.process import Runner
from tt_wheels.levels import LADDER, LEVELS, Level
from tt_wheels.records import HOST_FAULT, NO_CHECK, NOT_ASKED_FOR, BenchRow, Check, LevelResult
from tt_wheels.smoke.request import REQUEST_VARIABLE, Outcome, SmokeRequest

_PACKAGE = Path(__file__).parents[1]
_FOR_ANY_WHEEL = Path(__file__).with_name("checks")
_ALL_ACCOUNTED_FOR = (0, 1, 5)  # pytest's exit codes: all passed, a check failed, none fits
_PYTEST_OPTIONS = (
    "--verbose --capture=no --tb=short --import-mode=importlib -p no:cacheprovider -p no:unraisableexception"
)


def _why_not_run(level: Level, request: SmokeRequest) -> str:
    if LADDER.index(level) > LADDER.index(request.options.up_to):
        return NOT_ASKED_FOR
    if request.only and level not in request.only:
        return NOT_ASKED_FOR
    if request.options.url:
        return "--url tests only a server"
    return NO_CHECK


def _weight(check: Check) -> int:
    """The heaviest check decides its level. One that the host cut short leaves the level unproven."""
    if check.status == "failed":
        return 3
    if check.reason.startswith(HOST_FAULT):
        return 2
    if check.status == "passed":
        return 1
    return 0


def _level_result(level: Level, outcomes: list[Outcome], request: SmokeRequest) -> LevelResult:
    checks: list[Check] = []
    notes: list[str] = []
    warnings: list[str] = []
    seconds = 0.0
    for outcome in outcomes:
        if outcome.level != level:
            continue
        seconds += outcome.seconds
        notes += outcome.notes
        warnings += outcome.warnings
        if outcome.check:
            checks.append(outcome.check)
    if not checks:
        return LevelResult(level=level, status="not run", reason=_why_not_run(level, request))
    decisive = max(checks, key=_weight)
    return LevelResult(
        level=level,
        status=decisive.status,
        reason=decisive.reason.partition("\n")[0],
        seconds=round(seconds, 1),
        checks=checks,
        notes=list(dict.fromkeys(notes)),
        warnings=list(dict.fromkeys(warnings)),
    )


def _pytest_root(folders: Sequence[Path], scratch: Path) -> Path:
    """Links to the folders, so that pytest finds no conftest.py or settings in the projects around them."""
    root = scratch / "checks"
    root.mkdir()
    links = []
    for number, folder in enumerate(folders):
        link = root / f"folder{number:02}"
        link.symlink_to(folder)
        links.append(link.name)
    settings = ["[pytest]", f"addopts = {_PYTEST_OPTIONS}", f"pythonpath = {shlex.join(links)}"]
    settings.append("python_files = " + " ".join(f"test_{level}.py" for level in LEVELS))
    (root / "pytest.ini").write_text("\n".join(settings))
    return root


def run_checks(
    runner: Runner, folders: Sequence[Path], request: SmokeRequest, on_level: Callable[[str], None]
) -> tuple[list[LevelResult], list[BenchRow]]:
    """Run the checks for any wheel and those in `folders`. Returns each level, and the benchmark's rows."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env[REQUEST_VARIABLE] = request.model_dump_json()
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    env["COLUMNS"] = "120"

    def on_line(line: str) -> None:
        started = re.search(r"^level: (\w+)$", line)
        if started:
            on_level(started[1])

    root = _pytest_root([_FOR_ANY_WHEEL, *folders], request.scratch)
    command: list[str | Path] = [sys.executable, "-P", "-m", "tt_wheels.smoke", "-p", "tt_wheels.smoke.plugin", root]
    if all(folder.is_relative_to(_PACKAGE) for folder in folders):
        command.append("--assert=plain")  # ours give their own reasons, and rewriting them takes time
    process = runner.run(command, env=env, on_line=on_line, check=False)
    if process.handle.returncode not in _ALL_ACCOUNTED_FOR:
        raise process.failure("The checks themselves did not finish.")
    if not request.outcomes_file.exists():
        raise process.failure("The checks themselves did not start.")

    outcomes = []
    bench = []
    for line in request.outcomes_file.read_bytes().splitlines():
        outcome = Outcome.model_validate_json(line)
        outcomes.append(outcome)
        bench += outcome.bench
    return [_level_result(level, outcomes, request) for level in LEVELS], bench
