"""A `tt-wheels smoke` command as one value, which runs the same way here and on another machine."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tt_wheels.errors import BadInput
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.smoke.environment.venv import PROBES, Venv
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.smoke.run import Subject, run_smoke_test, smoke, under_test
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.python import Python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence


@dataclass(frozen=True)
class SmokeJob:
    recipes: Recipes
    options: SmokeOptions
    folder: Path
    uses_wheels: bool
    venv: Path | None
    python: str | None
    evidence_folder: Path | None

    def to_json(self) -> str:
        return TypeAdapter(SmokeJob).dump_json(self).decode()

    @staticmethod
    def from_json(text: bytes) -> "SmokeJob":
        return TypeAdapter(SmokeJob).validate_json(text)


def run_job(reporter: Reporter, job: SmokeJob) -> tuple[Evidence, Path | None]:
    """Run the job, and return the evidence and its file. The evidence of a venv is saved only on request."""
    if not job.venv:
        return smoke(
            reporter,
            job.recipes,
            job.folder,
            job.options,
            uses_wheels=job.uses_wheels,
            python=job.python,
            evidence_folder=job.evidence_folder,
        )
    result = smoke_venv(reporter, job.recipes, job.venv, job.options)
    if not job.evidence_folder:
        return result, None
    return result, evidence.save(result, job.evidence_folder)


def _package_of(name: str, recipe: Recipe) -> str:
    if recipe.imports:
        return recipe.imports[0].partition(".")[0]
    return name.replace("-", "_")


def _subject_in_venv(reporter: Reporter, recipes: Recipes, folder: Path) -> Subject:
    """Return the set that a venv holds: the recipes' packages that it can import."""
    python = folder / "bin/python"
    packages = {}
    for name, recipe in recipes.by_name.items():
        if not recipe.stack:
            packages[name] = _package_of(name, recipe)
    with scratch_folder() as scratch:
        request = SmokeRequest(
            wheels={},
            lock=None,
            python=python,
            existing=folder,
            scratch=scratch,
            logs=reporter.logs,
            options=SmokeOptions(),
        )
        reporter.logs.mkdir(parents=True, exist_ok=True)
        venv = Venv(request)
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


def smoke_venv(reporter: Reporter, recipes: Recipes, folder: Path, options: SmokeOptions) -> Evidence:
    if not (folder / "pyvenv.cfg").is_file() or not (folder / "bin/python").exists():
        raise BadInput(
            f"{folder} is not a virtual environment", "Name the folder that holds pyvenv.cfg and bin/python."
        )
    return run_smoke_test(reporter, recipes, _subject_in_venv(reporter, recipes, folder), options)
