"""Check a wheelhouse against its manifest and its evidence."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tt_wheels.errors import CheckFailed, Failed
from tt_wheels.levels import Level
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import LevelResult, Record
from tt_wheels.system.files import sha256_of
from tt_wheels.wheel.names import original_name
from tt_wheels.wheelhouse import evidence, failures, verdict
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS, Manifest


class Verification(Record):
    problems: list[str]
    complete: bool
    missing: list[str]
    levels: list[LevelResult]
    evidence_not_counted: int
    own_checks_not_run: list[str]


def file_problems(wheelhouse: Wheelhouse, manifest: Manifest) -> list[str]:
    problems = []
    hashes = manifest.hashes
    for name, sha256 in hashes.items():
        if not (wheelhouse.folder / name).is_file():
            problems.append(f"{name} is missing")
        elif sha256_of(wheelhouse.folder / name) != sha256:
            problems.append(f"{name} has changed: its sha256 is not the manifest's")
    # A hidden file, as macOS leaves them, is one that no installer reads.
    for path in [*wheelhouse.wheels(), *wheelhouse.folder.glob("dependencies/[!.]*")]:
        name = path.relative_to(wheelhouse.folder).as_posix()
        if name in hashes:
            continue
        original = original_name(name)
        if original in hashes and not (wheelhouse.folder / original).exists():
            problems.append(f"{name} was renamed, as a browser does: rename it to {original}")
        else:
            problems.append(f"{name} is not in the manifest")
    sums = wheelhouse.folder / SUMS
    if not sums.is_file():
        problems.append(f"{SUMS} is missing")
    elif sums.read_bytes() != manifest.sums((wheelhouse.folder / MANIFEST).read_bytes()).encode():
        problems.append(f"{MANIFEST} or {SUMS} has changed: they disagree")
    return problems


def known_bad_wheels(recipes: Recipes, manifest: Manifest) -> list[str]:
    """Return a warning for each wheel that was made from a commit that the recipes call bad."""
    warnings = []
    for wheel in manifest.wheels:
        for bad in recipes.known_bad(wheel.recipe.get("source", wheel.name), wheel.commit):
            if bad.fixed_by_pull in [pull.number for pull in wheel.pulls]:
                continue
            warnings.append(f"{wheel.name} is built from {bad.commit[:7]}, which is known to be bad: {bad.why}")
    return warnings


def _own_checks_not_run(manifest: Manifest, runs: verdict.Runs) -> list[str]:
    # Several folders may each have a file of one name, so they are counted.
    ran: Counter[str] = Counter()
    for run in runs.values():
        if run.own_checks is None:  # an earlier release's evidence shows only which levels ran
            files = [f"test_{result.level}.py" for result in run.levels if result.checks]
            ran |= Counter(file for file in manifest.own_checks if file in files)
        else:
            ran |= Counter(run.own_checks)
    return sorted(Counter(manifest.own_checks) - ran)


def verify(wheelhouse: Wheelhouse) -> Verification:
    manifest = wheelhouse.required_manifest()
    stored = evidence.stored(wheelhouse.folder)
    runs = {file: run for file, run in stored.items() if evidence.counts_for(run, manifest)}
    levels = verdict.of_runs(runs)
    problems = file_problems(wheelhouse, manifest)
    for wheel in manifest.wheels:
        for fault in wheel.audit.faults:
            problems.append(f"{wheel.file} failed its audit: {fault.message}")
    for result in failures.failed_levels(levels):
        problem = f"the evidence says that {result.level} failed: {result.reason}"
        problems.append(f"{problem}\n    {failures.how_to_clear([result])}")
    return Verification(
        problems=problems,
        complete=manifest.complete,
        missing=[f"{skipped.name} ({skipped.reason})" for skipped in manifest.missing],
        levels=levels,
        evidence_not_counted=len(stored) - len(runs),
        own_checks_not_run=_own_checks_not_run(manifest, runs),
    )


def reasons_to_refuse(found: Verification, required: Collection[Level]) -> list[str]:
    """Is this set acceptable? Return every reason why it must not be handed to others."""
    reasons = list(found.problems)
    for name in found.missing:
        reasons.append(f"the set is incomplete: it is missing {name}")
    if not found.complete and not found.missing:
        reasons.append("the set is incomplete")
    for result in verdict.objections(found.levels, required):
        if result.status == "not run":  # a failure is among the problems
            reasons.append(
                f"{result.level} is required, and was not run on these wheels ({result.reason}); "
                "run `tt-wheels smoke` where it can be, or lower --require"
            )
    if found.own_checks_not_run:
        reasons.append(
            f"the set's own checks ({', '.join(found.own_checks_not_run)}) were not run on these wheels; "
            "run `tt-wheels smoke`, and name their folders with --recipes"
        )
    return reasons


def unverified(folder: Path, problems: list[str]) -> Failed:
    return CheckFailed("\n  - ".join([f"{folder} does not verify:", *problems]), "Build or copy it again.")
