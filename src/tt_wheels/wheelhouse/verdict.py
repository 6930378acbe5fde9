"""The one rule that says whether a level has passed.

A level has failed if the latest pass or failure of any of its checks, on any machine, is a failure. Otherwise it has
passed if one run passed every check that proves the level. Otherwise it was not run.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.levels import LEVELS, NEED_HARDWARE, Level, depends_on
from tt_wheels.records import HOST_FAULT, NOT_ASKED_FOR, Check, Evidence, LevelResult

NOT_TIED = "this evidence is not tied to the lock: the dependencies may have been others"
ONLY_OWN_CHECKS = "only your own checks ran, and they cannot prove this level"
_LASTING_FACTS = ("system", "python", "cards")

Runs = Mapping[Path, Evidence]
"""Evidence by its file, the oldest first."""


@dataclass(frozen=True)
class _Attempt:
    """One level of one run."""

    file: Path
    run: Evidence
    result: LevelResult

    @property
    def checks(self) -> list[Check]:
        """Return the checks. A stored status that none of them explains counts as one more check."""
        result = self.result
        if result.status in ("not run", *(check.status for check in result.checks)):
            return result.checks
        return [*result.checks, Check(name=result.level, status=result.status, reason=result.reason)]

    @property
    def options(self) -> dict[str, str]:
        return {name: value for name, value in self.run.tested.items() if depends_on(self.result.level, name)}


def _is_same_machine(earlier: Evidence, later: Evidence) -> bool:
    if earlier.host_name and later.host_name:
        return (earlier.machine, earlier.host_name) == (later.machine, later.host_name)
    # Older evidence has no host name, and is compared by the facts that it has.
    if earlier.host == later.host:
        return True
    if earlier.machine and later.machine:
        return earlier.machine == later.machine and earlier.host.get("cards") == later.host.get("cards")
    return all(earlier.host.get(name) == later.host.get(name) for name in _LASTING_FACTS)


def _comparable_options(attempt: _Attempt) -> dict[str, object]:
    options: dict[str, object] = {name: value.lower() for name, value in attempt.options.items()}
    options["python"] = str(attempt.run.host.get("python")).split(".")[:2]
    return options


def _repeats(earlier: _Attempt, later: _Attempt) -> bool:
    return _is_same_machine(earlier.run, later.run) and _comparable_options(earlier) == _comparable_options(later)


def _standing_failures(attempt: _Attempt, later_attempts: list[_Attempt]) -> list[Check]:
    """Return the failed checks that were not run again on the same machine with the same options."""
    failed = [check for check in attempt.checks if check.status == "failed"]
    if not failed:
        return []
    run_again: set[str] = set()
    for later in later_attempts:
        if _repeats(attempt, later):
            run_again.update(check.name for check in later.checks if check.status != "not run")
    return [check for check in failed if check.name not in run_again]


def _is_proof(attempt: _Attempt) -> bool:
    statuses = {check.status for check in attempt.checks if check.proves}
    return statuses == {"passed"} and all(check.status != "failed" for check in attempt.checks)


def _why_not_run(attempt: _Attempt) -> str:
    checks = attempt.checks
    missing = [check.reason for check in checks if check.proves and check.status == "not run"]
    host_faults = [reason for reason in missing if reason.startswith(HOST_FAULT)]
    if missing:
        return (host_faults or missing)[0]
    if any(check.status == "failed" for check in checks):
        return "its checks passed in separate runs, and no one run passed them all"
    if any(check.status == "passed" for check in checks):
        return ONLY_OWN_CHECKS
    if checks:
        return checks[0].reason
    return attempt.result.reason


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _judge(attempts: list[_Attempt]) -> tuple[_Attempt, LevelResult]:
    """Return the level's result, and the attempt that it is taken from."""
    failures = []
    for position, attempt in enumerate(attempts):
        standing = _standing_failures(attempt, attempts[position + 1 :])
        if standing:
            failures.append((attempt, standing))
    if failures:
        attempt, standing = failures[-1]
        update = {
            "status": "failed",
            "reason": _first_line(standing[0].reason),
            "checks": [check for check in attempt.checks if check.status != "failed" or check in standing],
            "failed_in": [failed.file.as_posix() for failed, _ in failures],
        }
        return attempt, attempt.result.model_copy(update=update)

    for attempt in reversed(attempts):
        if _is_proof(attempt):
            return attempt, attempt.result.model_copy(update={"status": "passed", "reason": ""})

    asked_for = [attempt for attempt in attempts if attempt.result.reason != NOT_ASKED_FOR]
    attempt = (asked_for or attempts)[-1]
    reason = _first_line(_why_not_run(attempt))
    return attempt, attempt.result.model_copy(update={"status": "not run", "reason": reason})


def _attempts_at(level: Level, runs: Runs) -> list[_Attempt]:
    attempts = []
    for file, run in runs.items():
        attempts += [_Attempt(file, run, result) for result in run.levels if result.level == level]
    return attempts


def _with_remarks(attempt: _Attempt, result: LevelResult) -> LevelResult:
    notes = list(result.notes)
    if attempt.run.lock is None and result.status == "passed":
        notes.append(NOT_TIED)
    if result.status == "failed" or (result.status == "passed" and result.level in NEED_HARDWARE):
        notes += [f"{name}: {value}" for name, value in attempt.options.items()]
    return result.model_copy(update={"notes": notes})


def of_runs(runs: Runs) -> list[LevelResult]:
    """Return each level's verdict over these runs of one set of wheels."""
    levels = []
    for level in LEVELS:
        attempts = _attempts_at(level, runs)
        if attempts:
            levels.append(_with_remarks(*_judge(attempts)))
        else:
            levels.append(LevelResult(level=level, status="not run", reason="no evidence"))
    return levels


def of_run(run: Evidence) -> list[LevelResult]:
    """Return each level's verdict by this run alone."""
    levels = []
    for result in run.levels:
        _, judged = _judge([_Attempt(Path(), run, result)])
        levels.append(judged.model_copy(update={"failed_in": []}))
    return levels


def passed_levels(levels: list[LevelResult]) -> list[Level]:
    return [result.level for result in levels if result.status == "passed"]
