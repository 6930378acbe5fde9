"""The ways to make a raw wheel from a source. The manifest and the report call a builder's label its route."""

from typing import Any

from tt_wheels.builders.archive import ArchiveBuilder
from tt_wheels.builders.base import Builder
from tt_wheels.builders.cmake.builder import CmakeBuilder
from tt_wheels.builders.container.builder import ContainerBuilder
from tt_wheels.builders.folders import FoldersBuilder
from tt_wheels.builders.official import OfficialBuilder
from tt_wheels.builders.pep517 import Pep517Builder
from tt_wheels.builders.prebuilt import PrebuiltBuilder
from tt_wheels.recipe.job import Job

BUILDERS: list[Builder[Any]] = [
    ArchiveBuilder(),
    PrebuiltBuilder(),
    ContainerBuilder(),
    OfficialBuilder(),
    FoldersBuilder(),
    CmakeBuilder(),
    Pep517Builder(),
]
"""A job goes to the first builder that takes it."""


def builder_for(job: Job, asked: str | None) -> Builder[Any]:
    return next(builder for builder in BUILDERS if builder.takes(job, asked))
