"""`tt-wheels doctor`: what this host can build and run."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.errors import MissingOnHost
from tt_wheels.host.python import INSTALL, MINOR, target_python
from tt_wheels.records import Diagnosis
from tt_wheels.stages.build import container, version_line
from tt_wheels.stages.build.preflight import install_command

_PROGRAMS = {"build": ("git", "tar"), "compile": ("cc", "c++", "cmake", "ninja", "ccache")}


def _tools() -> Iterator[Diagnosis]:
    try:
        python = target_python()
        yield Diagnosis(purpose="build", name=f"Python {MINOR}", found=f"{python.version} at {python.executable}")
    except MissingOnHost as error:
        yield Diagnosis(purpose="build", name=f"Python {MINOR}", found=str(error), mend=INSTALL)
    for purpose, programs in _PROGRAMS.items():
        for program in programs:
            mend = None if shutil.which(program) else install_command(program)
            yield Diagnosis(purpose=purpose, name=program, found=version_line(program), mend=mend)
    if engine := container.engine():
        yield Diagnosis(purpose="container", name="engine", found=version_line(engine))
    else:
        yield Diagnosis(
            purpose="container",
            name="engine",
            found="neither docker nor podman answers",
            mend=install_command("podman"),
        )


def doctor(wheelhouse: Path, root: Path) -> list[Diagnosis]:
    return [*_tools(), *hardware.load("tenstorrent").diagnose(sorted(wheelhouse.glob("*.whl")), root)]
