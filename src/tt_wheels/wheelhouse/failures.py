"""Explain a failed level, and turn the levels into the error that a command ends with."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tt_wheels.errors import CheckFailed, Error, Failed, MissingOnHost
from tt_wheels.levels import Level
from tt_wheels.records import FAULTS, Evidence, LevelResult
from tt_wheels.wheelhouse import verdict

_MOST_CHANGES_SHOWN = 8


def _differences(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    lines = []
    for name in {**before, **after}:
        if before.get(name) != after.get(name):
            lines.append(f"{name} (from {before.get(name) or 'none'} to {after.get(name) or 'none'})")
    return lines


def _wheel_changes(before: Evidence, after: Evidence, stacks: Collection[str]) -> list[str]:
    def versions(run: Evidence) -> dict[str, str]:
        found: dict[str, str] = {}
        for file in run.wheels:
            name, version, _, _ = parse_wheel_filename(file)
            if name not in stacks:  # a stack wheel changes with every other wheel
                found[name] = str(version)
        return found

    replaced = [file for file, sha256 in after.wheels.items() if before.wheels.get(file, sha256) != sha256]
    return _differences(versions(before), versions(after)) + [f"the contents of {file}" for file in replaced]


def _changes(before: Evidence, after: Evidence, stacks: Collection[str]) -> list[str]:
    changes = _wheel_changes(before, after, stacks)
    if before.dependencies and after.dependencies:
        changes += _differences(before.dependencies, after.dependencies)
    elif not changes and before.lock != after.lock:
        changes.append("the locked dependencies")
    if before.host_name and (before.machine, before.host_name) != (after.machine, after.host_name):
        changes.append("the machine")
    return changes + _differences(before.tested, after.tested) + _differences(before.host, after.host)


def _since_last_pass(level: Level, run: Evidence, history: list[Evidence], stacks: Collection[str]) -> str:
    passes = [earlier for earlier in history if level in verdict.passed_levels(verdict.of_run(earlier))]
    if not passes:
        return ""
    last = passes[-1]
    since = f"Since {level} last passed, on {last.created[:16].replace('T', ' ')} UTC"
    changes = _changes(last, run, stacks)
    if not changes:
        return f"{since}, no wheel, dependency or recorded fact of the host has changed."
    hidden = len(changes) - _MOST_CHANGES_SHOWN
    if hidden > 0:
        changes = [*changes[:_MOST_CHANGES_SHOWN], f"and {hidden} more"]
    return f"{since}, this has changed: {'; '.join(changes)}."


def with_changes(run: Evidence, history: Iterable[Evidence], stacks: Collection[str]) -> Evidence:
    """Add to each failed level what has changed since it last passed. `history` has the oldest run first."""
    of_wheels = [earlier for earlier in history if earlier.wheels]
    levels = []
    for result in run.levels:
        if result.status == "failed":
            since = _since_last_pass(result.level, run, of_wheels, stacks)
            result = result.model_copy(update={"since_last_pass": since})
        levels.append(result)
    return run.model_copy(update={"levels": levels})


def failed_levels(levels: list[LevelResult]) -> list[LevelResult]:
    return [result for result in levels if result.status == "failed"]


def how_to_clear(failed: list[LevelResult]) -> str:
    files: list[str] = []
    for result in failed:
        files += result.failed_in
    if not files:
        return ""
    return (
        "A failure stands until its check passes on the same machine with the same options. "
        f"If it can never be run again, delete {', '.join(dict.fromkeys(files))} in the wheelhouse."
    )


def explained(failed: list[LevelResult], logs: Path) -> Failed:
    """Return the error for these failed levels. It leads with what has changed since they last passed."""
    lines = [f"the smoke test failed at {', '.join(result.level for result in failed)}"]
    causes = []
    for result in failed:
        if result.since_last_pass:
            lines.append(result.since_last_pass)
        causes += [f"{check.name}: {check.reason}" for check in result.checks if check.status == "failed"]
    error = CheckFailed("\n".join(lines), how_to_clear(failed))
    error.excerpt = "\n".join(causes)
    if logs.exists():
        error.log = logs
    return error


def raise_fault(levels: list[LevelResult]) -> None:
    """Raise if the host, or a bug of ours, kept a level from running."""
    for result in levels:
        if result.cause not in FAULTS:
            continue
        message = f"{result.level} was not run: {result.reason}"
        error: Error = MissingOnHost(message, "Fix that, and run it again.")
        if result.cause == "tt-wheels":
            error = Failed(message, "Please report it. It says nothing of the wheels.")
        reasons = [check.reason for check in result.checks if check.cause == result.cause]
        error.excerpt = "".join(reasons[:1]).partition("\n")[2]
        raise error


def demand(levels: list[LevelResult], required: Collection[Level], logs: Path) -> None:
    """Raise unless the levels are acceptable, and every one that should have run did."""
    objections = verdict.objections(levels, required)
    if failed_levels(objections):
        raise explained(failed_levels(objections), logs)
    raise_fault(levels)
    if objections:
        raise MissingOnHost(
            f"{objections[0].level} was required, and was not run: {objections[0].reason}",
            "`tt-wheels doctor` shows what this host is missing.",
        )
