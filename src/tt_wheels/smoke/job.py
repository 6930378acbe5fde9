"""A `tt-wheels smoke` command as one value, which runs the same way here and on another machine."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.smoke.environment.venv import PROBES, InstalledSet
from tt_wheels.smoke.request import API_KEY_VARIABLE, SetRequest
from tt_wheels.smoke.run import Interrupted, Subject, folder_subject, run_smoke_test, under_test, with_changes
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.environment import pasted_key
from tt_wheels.system.python import Python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence
from tt_wheels.wheelhouse.folder import Wheelhouse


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
