"""The fixtures that checks use, and the three ways in which a check can end without passing or failing.

- `pytest.skip` or `MissingOnHost`: the check could not run, so its level is not proven.
- `does_not_apply`: the check means nothing for these wheels or this host, and its level can pass without it.
- `findings.warnings`: the check passes, and says what was not as it should be.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn

import pytest

from tt_wheels.errors import Failed, HostFault, MissingOnHost
from tt_wheels.smoke import own_environment
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.imports import Loaded, import_the_set
from tt_wheels.smoke.request import REQUEST_VARIABLE, Findings, SmokeRequest
from tt_wheels.system import parallel
from tt_wheels.system.files import tells_of_full_disk

Started = Callable[..., Future[Any]]
"""Starts a function with these arguments in a thread, unless that has been done already."""
FULL_DISK = "a disk is full; `tt-wheels clean` shows what fills the cache"


class DoesNotApply(pytest.skip.Exception):  # type: ignore[name-defined, misc]
    pass


def does_not_apply(reason: str) -> NoReturn:
    raise DoesNotApply(reason)


def show_progress(text: str) -> None:
    """Show a line to the user while the checks are still running."""
    sys.stderr.write(f"progress: {text}\n")


FINDINGS = pytest.StashKey[Findings]()


@functools.cache
def smoke_request() -> SmokeRequest:
    return SmokeRequest.model_validate_json(os.environ[REQUEST_VARIABLE])


@pytest.fixture(scope="session")
def smoke() -> SmokeRequest:
    return smoke_request()


@pytest.fixture(scope="session")
def venv() -> Iterator[Venv]:
    """The environment under test. Its `python` and `site_packages` are public."""
    made = Venv(smoke_request())
    try:
        with own_environment.of_the_caller().in_use():
            made.install()
    except MissingOnHost as error:  # such as an index that is down, or refuses the login
        raise HostFault("\n".join(filter(None, [str(error), error.excerpt, error.next_step]))) from None
    except Failed as error:
        if tells_of_full_disk(str(error)):  # the installer itself says so, and no code of a wheel has run
            raise HostFault(f"{FULL_DISK}\n{error}") from None
        raise
    except OSError as error:
        raise HostFault(str(error)) from None
    yield made
    with own_environment.of_the_caller().in_use():
        made.keep_bytecode()


@pytest.fixture(scope="session")
def spare_cores(venv: Venv) -> Iterator[ThreadPoolExecutor]:
    """Threads for work that runs beside the checks. Unfinished work is stopped at the end."""
    pool = parallel.Pool(len(os.sched_getaffinity(0)))
    yield pool
    pool.stop()


@pytest.fixture(scope="session")
def loaded(venv: Venv) -> Loaded:
    return import_the_set(venv)


@pytest.fixture
def findings(request: pytest.FixtureRequest) -> Findings:
    made = Findings()
    request.node.stash[FINDINGS] = made
    return made
