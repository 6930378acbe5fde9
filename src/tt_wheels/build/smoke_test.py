"""Smoke-test a build's wheels, unless stored evidence already covers them."""

import contextlib
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import Error
from tt_wheels.levels import LEVELS, NEED_HARDWARE
from tt_wheels.network.uv import make_venv
from tt_wheels.recipe.folders import check_files
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import FAULTS, Evidence, LevelResult
from tt_wheels.smoke import run as smoke
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence, failures, verdict
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.lock.resolving import prefer_the_index
from tt_wheels.wheelhouse.manifest import Manifest


def _reusable_run(runs: verdict.Runs, conditions: str) -> Evidence | None:
    """Return the last run under these conditions, unless a level has failed or the host kept it from running."""
    same = [run for run in runs.values() if run.conditions == conditions]
    if not same:
        return None
    for result in failures.failed_levels(verdict.of_runs(runs)):
        if result.level not in NEED_HARDWARE:
            return None
    for result in verdict.of_run(same[-1]):
        if result.cause in FAULTS and result.level not in NEED_HARDWARE:
            return None
    return same[-1]


def _has_more_to_run(recipes: Recipes, subject: smoke.Subject) -> bool:
    """Tell whether the hardware's levels must run again. Hardware can break while nothing else changes."""
    for folder in recipes.check_folders:
        for file in check_files(folder.parent):
            if file.stem.removeprefix("test_") in NEED_HARDWARE:
                return True
    return hardware.load(subject.hardware).is_present()


def _keep_if_delivered(wheelhouse: Wheelhouse, run: Evidence) -> None:
    """Keep the evidence of a build that delivers nothing, if the wheelhouse holds these same wheels."""
    delivered = wheelhouse.manifest()
    if delivered and evidence.counts_for(run, delivered):
        evidence.save(run, wheelhouse.folder / evidence.FOLDER)


def _with_note(levels: list[LevelResult], note: str) -> list[LevelResult]:
    install, *others = levels
    return [install.model_copy(update={"notes": [*install.notes, note]}), *others]


@dataclass(frozen=True)
class Tested:
    levels: list[LevelResult]
    """The verdict over all evidence for the wheels."""
    this_run: list[LevelResult]
    """Empty if nothing had to be run."""
    may_deliver: bool = True


def smoke_staged_set(
    reporter: Reporter,
    recipes: Recipes,
    wheelhouse: Wheelhouse,
    staging: Path,
    manifest: Manifest,
    options: SmokeOptions,
) -> Tested:
    smoke.warn_of_absent_checks(reporter, recipes, manifest)
    subject = smoke.folder_subject(reporter, recipes, staging, manifest, None)
    runs = evidence.current(wheelhouse.folder, manifest)
    earlier = _reusable_run(runs, smoke.conditions_of(recipes, subject, options))
    if earlier:
        when = earlier.created[:16].replace("T", " ")
        note = f"Reused from {when} UTC: the wheels, lock, host and checks are the same. `tt-wheels smoke` always runs."
        reporter.note(f"smoke test: {note}")

    this_run = []
    if not earlier or _has_more_to_run(recipes, subject):
        if earlier:
            options = options.model_copy(update={"only": NEED_HARDWARE})
        try:
            run = smoke.with_changes(reporter, wheelhouse, smoke.run_smoke_test(reporter, recipes, subject, options))
        except smoke.Interrupted as interrupt:
            _keep_if_delivered(wheelhouse, interrupt.run)
            raise
        decisive = [result for result in run.levels if not LEVELS[result.level].chips]
        if failures.failed_levels(decisive):
            _keep_if_delivered(wheelhouse, run)
            return Tested(run.levels, run.levels, may_deliver=False)
        failures.raise_fault(decisive)
        file = evidence.save(run, staging / evidence.FOLDER)
        runs[file.relative_to(staging)] = run
        this_run = run.levels

    levels = verdict.of_runs(runs)
    if earlier:
        levels = _with_note(levels, note)
    return Tested(levels, this_run)


def prefetch(reporter: Reporter, target: Target, resolved: str, ours: set[str]) -> None:
    """Download the dependencies in the lock `resolved`. A failure is left for the smoke test to report."""
    from tt_wheels.smoke.environment.install import install_locked  # slow to import, and a warm run has no need

    lock = tomllib.loads(resolved)
    lock["packages"] = [package for package in lock["packages"] if package["name"] not in ours]
    with (
        contextlib.suppress(Error, OSError),
        reporter.step("download the dependencies") as runner,
        scratch_folder() as scratch,
    ):
        prefer_the_index(runner, target, lock)  # as the final lock will, since uv knows a file by its URL
        python = make_venv(runner, find_python(target).executable, scratch / "venv")
        install_locked(runner, python, lock, scratch)
