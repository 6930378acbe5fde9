"""Explain a failed level, and turn the levels into the error that a command ends with."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename

from tt_wheels.errors import CheckFailed, Failed, MissingOnHost
from tt_wheels.levels import Level
from tt_wheels.records import HOST_FAULT, Evidence, LevelResult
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


def raise_host_fault(levels: list[LevelResult]) -> None:
    for result in levels:
        if result.reason.startswith(HOST_FAULT):
            error = MissingOnHost(f"{result.level} was not run: {result.reason}", "Fix that, and run it again.")
            reasons = [check.reason for check in result.checks if check.reason.startswith(HOST_FAULT)]
            error.excerpt = "".join(reasons[:1]).partition("\n")[2]
            raise error


def demand(levels: list[LevelResult], required: Collection[Level], logs: Path) -> None:
    """Raise if a level has failed, if the host kept one from running, or if a required level has not passed."""
    failed = failed_levels(levels)
    if failed:
        raise explained(failed, logs)
    raise_host_fault(levels)
    for result in levels:
        if result.level in required and result.status != "passed":
            raise MissingOnHost(
                f"{result.level} was required, and was not run: {result.reason}",
                "`tt-wheels doctor` shows what this host is missing.",
            )
