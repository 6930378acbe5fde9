"""Smoke results as files, and what they add up to for one set of wheels."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.host.files import digest_of, write_whole
from tt_wheels.levels import ADVISORY, LEVELS, NEED_HARDWARE, Level
from tt_wheels.records import HOST_FAULT, NOT_ASKED_FOR, Evidence, LevelResult
from tt_wheels.release.junit import as_junit
from tt_wheels.release.manifest import Manifest, read_record

FOLDER = "evidence"
NOT_TIED = "this evidence is not tied to the lock: the dependencies may have been others"
_LOCK = "pylock.toml"
_LASTING_FACTS = ("system", "python", "cards")
_Run = tuple[Evidence, LevelResult]


def save(evidence: Evidence, folder: Path) -> Path:
    kind = "url" if evidence.url else "smoke"
    time = re.sub(r"[^0-9T]", "", evidence.created)[:15]
    file = folder / f"{kind}-{time}-{digest_of(evidence.model_dump())[:6]}.json"
    write_whole(file.with_suffix(".xml"), as_junit(evidence))
    write_whole(file, evidence.model_dump_json(indent=1) + "\n")
    return file


def stored(wheelhouse: Path) -> dict[Path, Evidence]:
    """Oldest first."""
    runs = {}
    # A GitHub release has no folders, so there the files lie beside the wheels.
    for place in (FOLDER, "."):
        for kind in ("smoke", "url"):
            for file in wheelhouse.glob(f"{place}/{kind}-*T*-*.json"):
                runs[file] = read_record(Evidence, file)
    return dict(sorted(runs.items(), key=lambda pair: pair[1].created))


def current(wheelhouse: Path, manifest: Manifest) -> dict[Path, Evidence]:
    """Evidence for other wheels, for another lock, or from a server that we did not start, does not count."""
    runs = {}
    for file, run in stored(wheelhouse).items():
        fits_lock = run.lock is None or run.lock == manifest.files.get(_LOCK)
        if run.wheels == manifest.wheel_hashes and fits_lock and not run.url:
            runs[file] = run
    return runs


def _lasting_facts(run: Evidence) -> dict[str, object]:
    return {name: run.host.get(name) for name in _LASTING_FACTS}


def _same_host(earlier: Evidence, later: Evidence) -> bool:
    if earlier.host == later.host:
        return True
    if earlier.machine and later.machine:
        return earlier.machine == later.machine and earlier.host.get("cards") == later.host.get("cards")
    return _lasting_facts(earlier) == _lasting_facts(later)


def _with_remarks(run: Evidence, result: LevelResult) -> LevelResult:
    notes = list(result.notes)
    if run.lock is None and result.status == "passed":
        notes.append(NOT_TIED)
    if result.level in NEED_HARDWARE:
        for name, value in run.tested.items():
            if name != "model" or result.level == "serve":
                notes.append(f"{name}: {value}")
    return result.model_copy(update={"notes": notes})


def _sum_up(level: Level, runs: Collection[Evidence]) -> LevelResult:
    last_on_each_host: list[_Run] = []
    not_run = None
    for run in runs:
        for result in run.levels:
            if result.level != level:
                continue
            if result.status != "not run":
                last_on_each_host = [each for each in last_on_each_host if not _same_host(each[0], run)]
                last_on_each_host.append((run, result))
            elif result.reason != NOT_ASKED_FOR or not not_run:
                not_run = result

    for run, result in last_on_each_host:
        if result.status == "failed":
            return _with_remarks(run, result)
    if last_on_each_host:
        return _with_remarks(*last_on_each_host[-1])
    return not_run or LevelResult(level=level, status="not run", reason="no evidence")


def summary(runs: Mapping[Path, Evidence]) -> list[LevelResult]:
    """On each host the last run of a level counts, and a failure on any outweighs a pass."""
    return [_sum_up(level, runs.values()) for level in LEVELS]


def failures(levels: list[LevelResult], required: Collection[Level] = ()) -> list[LevelResult]:
    """The failed levels that count against the wheels."""
    found = []
    for result in levels:
        counts = result.level in required or result.level not in ADVISORY
        if result.status == "failed" and counts:
            found.append(result)
    return found


def demand(levels: list[LevelResult], required: Collection[Level], logs: Path) -> None:
    """Raise unless nothing that counts has failed, and each required level passed."""
    failed = failures(levels, required)
    if failed:
        causes = []
        for result in failed:
            for check in result.checks:
                if check.status == "failed":
                    causes.append(f"{check.name}: {check.reason}")
        names = ", ".join(result.level for result in failed)
        error = Failed(f"the smoke test failed at {names}")
        error.excerpt = "\n".join(causes)
        error.log = logs
        raise error
    for result in levels:
        if result.reason.startswith(HOST_FAULT):
            raise MissingOnHost(
                f"{result.level} was not run: {result.reason}",
                "Fix that, and run it again. `tt-wheels clean` shows what fills the cache.",
            )
        if result.level in required and result.status != "passed":
            raise MissingOnHost(
                f"{result.level} was required, and was not run: {result.reason}",
                "`tt-wheels doctor` shows what this host is missing.",
            )
