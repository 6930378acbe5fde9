"""Fill uv's cache with the set's dependencies while its wheels are still being built."""

import contextlib
import tomllib

from tt_wheels.errors import Error
from tt_wheels.host.cache import scratch_folder
from tt_wheels.host.python import Target, find_python
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.uv import make_venv
from tt_wheels.release.resolving import prefer_the_index


def prefetch(reporter: Reporter, target: Target, resolved: str, ours: set[str]) -> None:
    """`resolved` is the lock of the early resolve. A failure is left for the smoke test to report."""
    from tt_wheels.smoke.install import install_locked  # slow to import, and a warm run has no need

    lock = tomllib.loads(resolved)
    lock["packages"] = [package for package in lock["packages"] if package["name"] not in ours]
    with (
        contextlib.suppress(Error, OSError),
        reporter.step("download the dependencies") as runner,
        scratch_folder() as scratch,
    ):
        prefer_the_index(runner, target, lock)  # as the final lock will, since uv knows a file by its URL
        python = make_venv(runner, find_python(target).executable, scratch / "venv")
        install_locked(runner, python, lock, scratch)
