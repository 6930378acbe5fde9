"""The one rule that says whether a level has passed.

A level has failed if the latest pass or failure of any of its checks, on any machine, is a failure. Otherwise it has
passed if one run passed every check that proves the level. Otherwise it was not run.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tt_wheels.levels import LADDER, LEVELS, NEED_HARDWARE, Level
from tt_wheels.records import FAULTS, Cause, Check, Evidence, LevelResult

NOT_TIED = "this evidence is not tied to the lock: the dependencies may have been others"
ONLY_OWN_CHECKS = "only your own checks ran, and they cannot prove this level"
_LASTING_FACTS = ("system", "python", "cards")

Runs = Mapping[Path, Evidence]
"""Evidence by its file, the oldest first."""


class _Kind(NamedTuple):
    """What a run says of its machine."""

    has_name: bool
    has_id: bool


@dataclass(frozen=True)
class _Attempt:
    """One level of one run."""

    file: Path
    run: Evidence
    result: LevelResult

    @property
    def checks(self) -> list[Check]:
        """Return the checks. If none has the level's stored status, add one that does."""
        result = self.result
        if result.status in ("not run", *(check.status for check in result.checks)):
            return result.checks
        return [*result.checks, Check(name=result.level, status=result.status, reason=result.reason)]

    @property
    def kind(self) -> _Kind:
        return _Kind(bool(self.run.host_name), bool(self.run.machine))

    @property
    def options(self) -> dict[str, str]:
        return {name: value for name, value in self.run.tested.items() if name in LEVELS[self.result.level].options}


def _facts(run: Evidence, *names: str) -> str:
    return json.dumps([run.host.get(name) for name in names])


def _machine_keys(run: Evidence, *, has_name: bool, has_id: bool) -> list[Hashable]:
    """Return the keys that two runs on one machine share, given whether both have a host name and a machine id."""
    if has_name:
        return [(run.machine, run.host_name)]
    # Older evidence has no host name, and is compared by the facts that it has.
    if has_id:
        return [json.dumps(run.host, sort_keys=True), (run.machine, _facts(run, "cards"))]
    return [_facts(run, *_LASTING_FACTS)]


def _settings(attempt: _Attempt, earlier: _Kind, later: _Kind) -> list[Hashable]:
    """Return the keys that two attempts of these kinds share, if they had the same machine and options."""
    options = frozenset((name, value.lower()) for name, value in attempt.options.items())
    python = tuple(str(attempt.run.host.get("python")).split(".")[:2])
    has_name = earlier.has_name and later.has_name
    has_id = earlier.has_id and later.has_id
    machines = _machine_keys(attempt.run, has_name=has_name, has_id=has_id)
    return [(earlier, later, machine, python, options) for machine in machines]


def _standing_failures(attempts: list[_Attempt]) -> list[tuple[_Attempt, list[Check]]]:
    """Return each attempt's failed checks that were not run again on the same machine with the same options."""
    kinds = {attempt.kind for attempt in attempts}
    run_later: dict[Hashable, set[str]] = defaultdict(set)
    failures = []
    for attempt in reversed(attempts):
        standing = [check for check in attempt.checks if check.status == "failed"]
        ran = set()
        for check in attempt.checks:
            if check.status != "not run":
                ran.update([check.name, *check.identities])

        for later in kinds:
            for key in _settings(attempt, attempt.kind, later):
                standing = [check for check in standing if run_later[key].isdisjoint(check.identities or [check.name])]
        if standing:
            failures.append((attempt, standing))
        for earlier in kinds:
            for key in _settings(attempt, earlier, attempt.kind):
                run_later[key].update(ran)
    return failures[::-1]


def _is_proof(attempt: _Attempt) -> bool:
    statuses = {check.status for check in attempt.checks if check.proves}
    return statuses == {"passed"} and all(check.status != "failed" for check in attempt.checks)


def _why_not_run(attempt: _Attempt) -> tuple[str, Cause | None]:
    checks = attempt.checks
    missing = [check for check in checks if check.proves and check.status == "not run"]
    if missing:
        worst = max(missing, key=lambda check: check.cause in FAULTS)
        return worst.reason, worst.cause
    if any(check.status == "failed" for check in checks):
        return "its checks passed in separate runs, and no one run passed them all", None
    if any(check.status == "passed" for check in checks):
        return ONLY_OWN_CHECKS, None
    if checks:
        return checks[0].reason, checks[0].cause
    return attempt.result.reason, attempt.result.cause


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _judge(attempts: list[_Attempt]) -> tuple[_Attempt, LevelResult]:
    """Return the level's result, and the attempt that it is taken from."""
    failures = _standing_failures(attempts)
    if failures:
        attempt, standing = failures[-1]
        update = {
            "status": "failed",
            "reason": _first_line(standing[0].reason),
            "cause": None,
            "checks": [check for check in attempt.checks if check.status != "failed" or check in standing],
            "failed_in": [failed.file.as_posix() for failed, _ in failures],
        }
        return attempt, attempt.result.model_copy(update=update)

    for attempt in reversed(attempts):
        if _is_proof(attempt):
            return attempt, attempt.result.model_copy(update={"status": "passed", "reason": ""})

    asked_for = [attempt for attempt in attempts if attempt.result.cause != "not asked for"]
    attempt = (asked_for or attempts)[-1]
    reason, cause = _why_not_run(attempt)
    update = {"status": "not run", "reason": _first_line(reason), "cause": cause}
    return attempt, attempt.result.model_copy(update=update)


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
    for level in LADDER:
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


def objections(levels: list[LevelResult], required: Collection[Level]) -> list[LevelResult]:
    """Return the levels that make a set unacceptable: each that has failed, or is required and was not run."""
    not_passed = [result for result in levels if result.status != "passed"]
    return [result for result in not_passed if result.status == "failed" or result.level in required]
