"""All that `tt-wheels smoke` was asked to do, as one value that runs the same here and on another machine."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tt_wheels.host.reporter import Reporter
from tt_wheels.pipeline.smoke import smoke
from tt_wheels.pipeline.smoke_venv import smoke_venv
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.release import evidence
from tt_wheels.smoke.request import SmokeOptions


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
    """The evidence, and its file. That of a venv is saved only on request."""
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
