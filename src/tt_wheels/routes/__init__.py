"""The ways from a source to a raw wheel."""

from typing import Any

from tt_wheels.recipe.job import Job
from tt_wheels.routes import archive, backend, compile, container, prebuilt, release, tree
from tt_wheels.routes.base import Route

ROUTES: list[Route[Any]] = [
    archive.Archive(),
    prebuilt.Prebuilt(),
    container.Container(),
    release.Release(),
    tree.Tree(),
    compile.Compile(),
    backend.Backend(),
]
"""The first that takes a job gets it."""


def route_for(job: Job, asked: str | None) -> Route[Any]:
    return next(route for route in ROUTES if route.takes(job, asked))
