"""Give a user's checks the variables and the empty folder of a probe, so that what they start inherits nothing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.system.environment import inherited

PASSED_ON: list[str] = []
"""The variables that choose the hardware. The hardware's own checks add them."""


class CheckEnvironment:
    """Variables and a working folder, which keep what is changed in them while they are in use."""

    def __init__(self, variables: dict[str, str], folder: Path) -> None:
        self._variables = variables
        self._folder = folder

    def _swap(self) -> None:
        variables = dict(os.environ)
        folder = Path.cwd()
        for name in variables.keys() - self._variables.keys():
            del os.environ[name]
        os.environ.update(self._variables)
        os.chdir(self._folder)
        self._variables = variables
        self._folder = folder

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()


_AT_START = dict(os.environ)
_FOLDER_AT_START = Path.cwd()


def of_the_caller() -> CheckEnvironment:
    """Return the environment that tt-wheels was started in. Installing needs its settings."""
    return CheckEnvironment(dict(_AT_START), _FOLDER_AT_START)


def clean(request: SmokeRequest) -> CheckEnvironment:
    venv = Venv(request)
    venv.link_python_libraries()
    home = venv.new_folder()
    set_by_checks = dict(os.environ.items() - _AT_START.items())
    return CheckEnvironment(venv.env(home, {**inherited(*PASSED_ON), **set_by_checks}), home)
