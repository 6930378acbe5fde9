"""Run the pytest checks that fit a set of wheels, and sum them up by level."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.levels import LADDER, Level
from tt_wheels.records import BenchRow, Check, LevelResult
from tt_wheels.smoke.request import REQUEST_VARIABLE, CheckReport, Collected, SmokeRequest
from tt_wheels.system import owned
from tt_wheels.system.process import Process, Runner
from tt_wheels.system.reporter import Reporter

_FOR_ANY_WHEEL = Path(__file__).with_name("checks")
_ALL_ACCOUNTED_FOR = (0, 1, 5)  # pytest's exit codes: all passed, a check failed, none fits
_PYTEST_OPTIONS = (
    "--verbose --capture=no --tb=native --import-mode=importlib -p no:cacheprovider -p no:unraisableexception"
)


@dataclass(frozen=True)
class Results:
    levels: list[LevelResult]
    bench: list[BenchRow]
    host: dict[str, str]
    tested: dict[str, str]
    is_reusable: bool
    was_interrupted: bool


def _without_checks(level: Level, request: SmokeRequest, collected: Collected) -> LevelResult:
    if level in collected.not_asked_for or not request.options.asks_for(level):
        return LevelResult(level=level, status="not run", reason="not asked for", cause="not asked for")
    if request.options.url:
        return LevelResult(level=level, status="not run", reason="--url tests only a server")
    return LevelResult(level=level, status="not run", reason="no check fits these wheels", cause="no check")


def _read_outcomes(request: SmokeRequest) -> list[CheckReport]:
    if not request.outcomes_file.exists():
        return []
    *whole_lines, _ = request.outcomes_file.read_bytes().split(b"\n")
    return [CheckReport.model_validate_json(line) for line in whole_lines]


def _unreported(missing: list[tuple[Level, Check]], process: Process | None) -> list[CheckReport]:
    """Fail the checks that never reported, unless they were interrupted. Those of higher levels were not run."""
    made = []
    for level, check in missing:
        first_level, first = missing[0]
        if not process:
            update = {"status": "not run", "reason": "interrupted", "cause": "interrupted"}
        elif level == first_level:
            reason = f"the process that runs the checks {process.ending} before `{first.name}` had a result"
            update = {"status": "failed", "reason": reason}
        else:
            update = {"status": "not run", "reason": f"{first_level} failed"}
        made.append(CheckReport(level=level, seconds=0, check=check.model_copy(update=update)))
    return made


def _level_result(
    level: Level, outcomes: list[CheckReport], request: SmokeRequest, collected: Collected
) -> LevelResult:
    """Gather a level's checks. Its status is for the verdict to give."""
    own = [outcome for outcome in outcomes if outcome.level == level]
    if not own:
        return _without_checks(level, request, collected)
    return LevelResult(
        level=level,
        status="not run",
        seconds=round(sum(outcome.seconds for outcome in own), 1),
        checks=[outcome.check for outcome in own],
        notes=list(dict.fromkeys(note for outcome in own for note in outcome.found.notes)),
        warnings=list(dict.fromkeys(warning for outcome in own for warning in outcome.found.warnings)),
    )


def _link_name(number: int) -> str:
    return f"folder{number:02}"


def _pytest_root(folders: Sequence[Path], scratch: Path) -> Path:
    """Return a folder of links to the checks, so that pytest reads no settings of the projects around them."""
    root = scratch / "checks"
    root.mkdir()
    links = []
    for number, folder in enumerate(folders):
        link = root / _link_name(number)
        link.symlink_to(folder)
        links.append(link.name)
    settings = ["[pytest]", f"addopts = {_PYTEST_OPTIONS}", f"pythonpath = {shlex.join(links)}"]
    settings.append("python_files = " + " ".join(f"test_{level}.py" for level in LADDER))
    (root / "pytest.ini").write_text("\n".join(settings))
    return root


def _levels_with_checks(folders: Sequence[Path]) -> list[Level]:
    return [level for level in LADDER if any((folder / f"test_{level}.py").exists() for folder in folders)]


def run_checks(
    reporter: Reporter, runner: Runner, request: SmokeRequest, of_hardware: Sequence[Path], of_user: Sequence[Path]
) -> Results:
    """Run the checks for any wheel, and those in these folders."""
    ours = [_FOR_ANY_WHEEL, *of_hardware]
    linked = {}
    for number, identities in enumerate(request.options.folder_identities, start=len(ours)):
        linked[_link_name(number)] = identities
    request = request.model_copy(update={"proven_by_us": _levels_with_checks(ours), "linked_folders": linked})
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env[REQUEST_VARIABLE] = request.model_dump_json()
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    env["COLUMNS"] = "120"

    def on_line(line: str) -> None:
        started = re.search(r"^level: (\w+)$", line)
        if started:
            reporter.note(f"  {started[1]}")
        if line.startswith("progress: "):
            reporter.note(f"    {line.removeprefix('progress: ').strip()}")

    command: list[str | Path] = [sys.executable, "-P", "-m", "tt_wheels.smoke", "-p", "tt_wheels.smoke.plugin"]
    if not of_user:
        command.append("--assert=plain")  # ours give their own reasons, and rewriting them takes time
    parent = request.scratch
    if re.search(r"\[|::", str(parent)):  # pytest refuses such a path
        parent = Path("/tmp")
    with owned.temporary_folder(parent) as folder:
        root = _pytest_root([*ours, *of_user], folder)
        try:
            process = runner.run([*command, root], env=env, on_line=on_line, check=False)
        except KeyboardInterrupt:
            if not request.outcomes_file.exists():
                raise
            process = None
    if process and not request.collected_file.exists():
        raise process.failure("The checks themselves did not start.")
    collected = Collected.model_validate_json(request.collected_file.read_bytes())
    for warning in collected.warnings:
        reporter.warn(warning)

    outcomes = _read_outcomes(request)
    reported = {(outcome.level, outcome.check.name) for outcome in outcomes}
    missing = [(level, check) for level, check in collected.checks if (level, check.name) not in reported]
    if process and process.handle.returncode not in _ALL_ACCOUNTED_FOR and not missing:
        raise process.failure("The checks themselves did not finish.")
    if not process:  # the interrupt itself may have failed a check of an unfinished level
        missing = [(level, check) for level, check in collected.checks if level in dict(missing)]
        outcomes = [outcome for outcome in outcomes if outcome.level not in dict(missing)]
    unreported = _unreported(missing, process)
    bench = []
    host: dict[str, str] = {}
    tested: dict[str, str] = {}
    for outcome in outcomes:
        bench += outcome.found.bench
        host.update(outcome.found.host)
        tested.update(outcome.found.tested)
    levels = [_level_result(level, [*outcomes, *unreported], request, collected) for level in LADDER]
    is_reusable = bool(process) and not any(outcome.found.try_again for outcome in outcomes)
    return Results(levels, bench, host, tested, is_reusable, was_interrupted=not process)
