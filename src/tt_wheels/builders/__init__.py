"""The ways from a source to a raw wheel."""

from typing import Any

from tt_wheels.builders import archive, folders, official, pep517, prebuilt
from tt_wheels.builders.base import Route
from tt_wheels.builders.cmake import builder
from tt_wheels.builders.container import builder as container
from tt_wheels.recipe.job import Job

ROUTES: list[Route[Any]] = [
    archive.Archive(),
    prebuilt.Prebuilt(),
    container.Container(),
    official.Release(),
    folders.Tree(),
    builder.Compile(),
    pep517.Backend(),
]
"""The first that takes a job gets it."""


def route_for(job: Job, asked: str | None) -> Route[Any]:
    return next(route for route in ROUTES if route.takes(job, asked))
