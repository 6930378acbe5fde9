"""A build's smoke test, which does not repeat what the stored evidence already shows."""

from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import Failed
from tt_wheels.host.reporter import Reporter
from tt_wheels.levels import NEED_HARDWARE
from tt_wheels.pipeline.smoke import Subject, conditions_of, folder_subject, run_smoke_test
from tt_wheels.recipe.folders import check_files
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import HOST_FAULT, Evidence, LevelResult
from tt_wheels.release import evidence
from tt_wheels.release.manifest import Manifest
from tt_wheels.smoke.request import SmokeOptions

_HOLD_BACK_DELIVERY = ("install", "import")


def _is_worth_reusing(run: Evidence) -> bool:
    """A failure may have been bad luck, and an install that did not run may work now."""
    for result in run.levels:
        if result.level in NEED_HARDWARE:
            continue
        if result.status == "failed" or result.reason.startswith(HOST_FAULT):
            return False
        if result.level == "install" and result.status != "passed":
            return False
    return True


def _earlier_run(wheelhouse: Path, manifest: Manifest, conditions: str) -> Evidence | None:
    same = [run for run in evidence.current(wheelhouse, manifest).values() if run.conditions == conditions]
    if same and _is_worth_reusing(same[-1]):
        return same[-1]
    return None


def _has_more_to_run(recipes: Recipes, subject: Subject) -> bool:
    """Hardware can break while nothing else changes."""
    for folder in recipes.check_folders:
        for file in check_files(folder.parent):
            if file.stem.removeprefix("test_") in NEED_HARDWARE:
                return True
    return hardware.load(subject.hardware).is_present()


def _hold_back_if_broken(levels: list[LevelResult], reporter: Reporter) -> None:
    decisive = [result for result in levels if result.level in _HOLD_BACK_DELIVERY]
    try:
        evidence.demand(decisive, [], reporter.logs)
    except Failed as error:
        error.next_step = "The wheelhouse is unchanged. --no-smoke delivers these wheels untested."
        raise


def smoke_staged_set(
    reporter: Reporter, recipes: Recipes, wheelhouse: Path, staging: Path, manifest: Manifest, options: SmokeOptions
) -> list[LevelResult]:
    subject = folder_subject(reporter, recipes, staging, manifest, None)
    earlier = _earlier_run(wheelhouse, manifest, conditions_of(recipes, subject, options))
    if not earlier:
        result = run_smoke_test(reporter, recipes, subject, options)
        _hold_back_if_broken(result.levels, reporter)
        evidence.save(result, staging / evidence.FOLDER)
        return result.levels

    when = earlier.created[:16].replace("T", " ")
    remark = f"Reused from {when} UTC: the wheels, lock, host and checks are the same. `tt-wheels smoke` always runs."
    reporter.note(f"smoke test: {remark}")
    levels = {result.level: result for result in earlier.levels}
    levels["install"] = levels["install"].model_copy(update={"notes": [remark]})
    if _has_more_to_run(recipes, subject):
        result = run_smoke_test(reporter, recipes, subject, options, only=NEED_HARDWARE)
        evidence.save(result, staging / evidence.FOLDER)
        for level in result.levels:
            if level.level in NEED_HARDWARE:
                levels[level.level] = level
    return list(levels.values())
