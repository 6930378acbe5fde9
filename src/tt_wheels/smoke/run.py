"""`tt-wheels smoke`: test a folder of wheels, with or without a manifest, or a venv or a server."""

import contextlib
import datetime
import os
import platform
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import BadInput
from tt_wheels.recipe import shipped
from tt_wheels.recipe.folders import check_files
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import FAULTS, Evidence, LevelResult
from tt_wheels.smoke.environment.venv import PROBES, InstalledSet
from tt_wheels.smoke.request import API_KEY_VARIABLE, SetRequest, SmokeRequest, WheelUnderTest
from tt_wheels.smoke.run_pytest import run_checks
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.keys import code_digest
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.environment import pasted_key
from tt_wheels.system.files import digest_of, hashes_behind_links, hashes_under, sha256_of
from tt_wheels.system.python import Python, Target, find_python
from tt_wheels.system.redact import redact
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence, failures, verdict
from tt_wheels.wheelhouse.folder import Wheelhouse, wheels_by_name
from tt_wheels.wheelhouse.lock.files import PYLOCK
from tt_wheels.wheelhouse.manifest import Manifest


@dataclass(frozen=True)
class Subject:
    """The wheels under test. If there are none, the server that the options name is tested."""

    hardware: str | None
    python: Python | None = None
    wheels: dict[str, WheelUnderTest] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    lock: Path | None = None
    existing: Path | None = None

    def request(self, scratch: Path, logs: Path) -> SetRequest:
        return SetRequest(
            wheels=self.wheels,
            lock=self.lock,
            python=self.python.executable if self.python else Path(),
            existing=self.existing,
            scratch=scratch,
            logs=logs.absolute(),
            env=hardware.load(self.hardware).probe_env,
        )


class Interrupted(KeyboardInterrupt):
    """Carries the evidence of the levels that a smoke test had finished."""

    def __init__(self, run: Evidence) -> None:
        self.run = run


def own_check_names(recipes: Recipes) -> list[str]:
    """Return the name of each file of checks, once for each folder that has it."""
    names = []
    for folder in recipes.check_folders:
        names += [file.name for file in check_files(folder.parent)]
    return sorted(names)


def _own_checks_that_ran(recipes: Recipes, request: SmokeRequest, levels: list[LevelResult]) -> list[str]:
    reached = []
    for result in levels:
        if result.status == "failed" or result.cause in (*FAULTS, "interrupted"):
            break
        if request.runs(result.level):
            reached.append(f"test_{result.level}.py")
    return [name for name in own_check_names(recipes) if name in reached]


def under_test(name: str, path: Path, recipes: Recipes, manifest: Manifest | None) -> WheelUnderTest:
    recipe = recipes.by_name.get(name, Recipe())
    not_applied = []
    commit = None
    record = manifest and manifest.wheel(name)
    if record:
        recipe = Recipe.model_validate(record.recipe)
        not_applied = [patch.name for patch in record.patches if patch.status == "not applied"]
        commit = record.restored_from or record.commit
    return WheelUnderTest(
        path=path,
        imports=recipe.imports,
        imports_need=recipe.imports_need,
        exclude=recipe.repair.exclude,
        patches_not_applied=not_applied,
        commit=commit,
    )


def _this_machine() -> str | None:
    """Return a digest of the machine's id, since the id itself is meant to stay private. Most containers have none."""
    with contextlib.suppress(OSError):
        machine_id = Path("/etc/machine-id").read_text().strip()
        if machine_id:
            return digest_of(["tt-wheels", machine_id])[:16]
    return None


def _host(subject: Subject) -> dict[str, object]:
    python = subject.python and subject.python.version
    return {"system": platform.platform(), "python": python, **hardware.load(subject.hardware).describe()}


def _locked_dependencies(subject: Subject) -> dict[str, str]:
    if not subject.lock:
        return {}
    try:
        packages = tomllib.loads(subject.lock.read_text())["packages"]
    except (ValueError, KeyError, RecursionError):  # the level `install` reports a damaged lock
        return {}
    return {each["name"]: each.get("version", "") for each in packages if each["name"] not in subject.wheels}


def conditions_of(recipes: Recipes, subject: Subject, options: SmokeOptions) -> str:
    """Return a digest of everything that a result depends on, beside the wheels and the lock."""
    checks = [code_digest(), hashes_under(shipped.RECIPES / "clusters")]
    for folder in recipes.check_folders:
        # A check file may itself be a link, with its helpers beside its target.
        places = {folder, *(file.resolve().parent for file in check_files(folder.parent))}
        checks += [hashes_behind_links(place) for place in sorted(places)]
    wheels = {name: wheel.model_dump(exclude={"path"}) for name, wheel in subject.wheels.items()}
    host = [_host(subject), _this_machine(), platform.node(), str(subject.python)]
    files = hardware.load(subject.hardware).outside_inputs(options)
    return digest_of([checks, wheels, host, options.model_dump(mode="json", exclude={"folder_identities"}), files])


def run_smoke_test(reporter: Reporter, recipes: Recipes, subject: Subject, options: SmokeOptions) -> Evidence:
    machine = hardware.load(subject.hardware)
    conditions = conditions_of(recipes, subject, options)
    with reporter.step("smoke test") as runner, scratch_folder() as scratch:
        request = SmokeRequest(**dict(subject.request(scratch, reporter.logs)), options=options)
        results = run_checks(reporter, runner, request, machine.check_folders, recipes.check_folders)
    run = Evidence(
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
        wheels=subject.hashes,
        url=options.url and redact(options.url),
        lock=sha256_of(subject.lock) if subject.lock else None,
        machine=_this_machine(),
        host_name=digest_of(["tt-wheels", platform.node()])[:16],
        dependencies=_locked_dependencies(subject),
        conditions=conditions if results.is_reusable and not (options.only or options.url) else None,
        tested={**machine.tested(options), **results.tested},
        host={**_host(subject), **results.host},
        levels=results.levels,
        bench=results.bench,
    )
    levels = verdict.of_run(run)
    run = run.model_copy(update={"levels": levels, "own_checks": _own_checks_that_ran(recipes, request, levels)})
    if results.was_interrupted:
        raise Interrupted(run)
    return run


def warn_of_absent_checks(reporter: Reporter, recipes: Recipes, manifest: Manifest | None) -> None:
    absent = manifest and sorted(set(manifest.own_checks) - set(own_check_names(recipes)))
    if absent:
        reporter.warn(f"the set's own checks ({', '.join(absent)}) are not run: name their folder with --recipes")


def folder_subject(
    reporter: Reporter, recipes: Recipes, folder: Path, manifest: Manifest | None, python: str | None
) -> Subject:
    """Return the wheels of a folder. Its manifest, if it has one, names their Python and hardware."""
    wanted = manifest or recipes
    paths = wheels_by_name(folder)
    hashes = {path.name: sha256_of(path) for path in paths.values()}
    if manifest and hashes != manifest.wheel_hashes:
        reporter.warn(f"the wheels in {folder} are not those of its manifest, so its lock is not used")
        manifest = None
    lock = None
    if manifest and (folder / PYLOCK).exists():
        lock = folder.absolute() / PYLOCK
    wheels = {name: under_test(name, path.absolute(), recipes, manifest) for name, path in paths.items()}
    return Subject(wanted.hardware, find_python(Target(python or wanted.python)), wheels, hashes, lock)


def with_changes(reporter: Reporter, wheelhouse: Wheelhouse, run: Evidence) -> Evidence:
    """Add to each failed level what has changed since it last passed in this wheelhouse."""
    if not run.wheels or not failures.failed_levels(run.levels):
        return run
    manifest = wheelhouse.manifest()
    stacks = manifest.stack_names if manifest else []
    try:
        return failures.with_changes(run, evidence.stored(wheelhouse.folder).values(), stacks)
    except BadInput as error:  # no reason to lose this run's result
        reporter.warn(str(error))
        return run


def wheelhouse_verdict(reporter: Reporter, folder: Path, run: Evidence) -> list[LevelResult]:
    """Return the verdict over all evidence for the wheels that the run tested, and warn of failures that stand."""
    manifest = Wheelhouse(folder).manifest() if run.wheels else None
    if not manifest or not evidence.counts_for(run, manifest):
        return run.levels
    try:
        levels = evidence.verdict_of(folder, manifest)
    except BadInput as error:
        reporter.warn(str(error))
        return run.levels
    failed_now = [result.level for result in failures.failed_levels(run.levels)]
    for result in failures.failed_levels(levels):
        if result.level not in failed_now:
            reporter.warn(
                f"{result.level} still counts as FAILED for these wheels, from another run: {result.reason}\n"
                + failures.how_to_clear([result])
            )
    return levels


@dataclass(frozen=True)
class SmokeJob:
    recipes: Recipes
    options: SmokeOptions
    folder: Path
    uses_wheels: bool
    venv: Path | None
    python: str | None
    evidence_folder: Path | None


def _place_for_evidence(job: SmokeJob) -> Path | None:
    if job.evidence_folder or job.venv:  # the evidence of a venv is saved only on request
        return job.evidence_folder
    if job.folder.is_dir() and not os.access(job.folder, os.W_OK):
        raise BadInput(f"{job.folder} is read-only, so the evidence cannot go there", "Name a place with --evidence.")
    return job.folder / evidence.FOLDER


def smoke_here(reporter: Reporter, job: SmokeJob, wheelhouse: Wheelhouse | None) -> Evidence:
    if job.options.url:
        pasted_key(API_KEY_VARIABLE)  # a key that cannot be sent is no failure of the server
    subject = Subject(job.recipes.hardware)
    if job.venv:
        subject = _subject_in_venv(reporter, job.recipes, job.venv)
    elif wheelhouse:
        warn_of_absent_checks(reporter, job.recipes, wheelhouse.manifest())
        subject = folder_subject(reporter, job.recipes, wheelhouse.folder, wheelhouse.manifest(), job.python)
    if job.options.url:  # the wheels only supply the benchmark's client
        subject = replace(subject, hashes={})
    return run_smoke_test(reporter, job.recipes, subject, job.options)


def run_job(
    reporter: Reporter, job: SmokeJob, test: Callable[[Reporter, SmokeJob, Wheelhouse | None], Evidence] = smoke_here
) -> tuple[Evidence, Path | None]:
    """Run the job, and return the evidence and its file."""
    place = _place_for_evidence(job)
    with Wheelhouse.opened(job.folder, reporter) if job.uses_wheels else contextlib.nullcontext() as wheelhouse:
        try:
            result = test(reporter, job, wheelhouse)
        except Interrupted as interrupt:
            if place:
                reporter.note(f"evidence of the finished levels: {evidence.save(interrupt.run, place)}")
            raise
        if wheelhouse:
            result = with_changes(reporter, wheelhouse, result)
        return result, evidence.save(result, place) if place else None


def _package_of(name: str, recipe: Recipe) -> str:
    if recipe.imports:
        return recipe.imports[0].partition(".")[0]
    return name.replace("-", "_")


def _subject_in_venv(reporter: Reporter, recipes: Recipes, folder: Path) -> Subject:
    """Return the set that a venv holds: the recipes' packages that it can import."""
    python = folder / "bin/python"
    if not (folder / "pyvenv.cfg").is_file() or not python.exists():
        raise BadInput(
            f"{folder} is not a virtual environment", "Name the folder that holds pyvenv.cfg and bin/python."
        )
    packages = {}
    for name, recipe in recipes.by_name.items():
        if not recipe.stack:
            packages[name] = _package_of(name, recipe)
    with scratch_folder() as scratch:
        request = SetRequest(wheels={}, lock=None, python=python, existing=folder, scratch=scratch, logs=reporter.logs)
        reporter.logs.mkdir(parents=True, exist_ok=True)
        venv = InstalledSet(request)
        venv.make_python_start()
        answer = venv.probe(PROBES / "packages.py", names=list(packages.values()))

    wheels = {}
    for name, package in packages.items():
        if package in answer["folders"]:
            wheels[name] = under_test(name, Path(answer["folders"][package]), recipes, None)
    if not wheels:
        raise BadInput(
            f"{folder} has none of {', '.join(packages)}", "Install them there, or name others with --recipes."
        )
    return Subject(recipes.hardware, Python(python, answer["version"]), wheels, existing=folder)
