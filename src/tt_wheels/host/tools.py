"""Programs of the host."""

import functools
import shutil

from tt_wheels.host.process import Runner

_PACKAGES = {"c++": "g++", "cc": "gcc", "ninja": "ninja-build"}


@functools.cache
def version_line(program: str) -> str:
    if not shutil.which(program):
        return "none"
    return Runner().run([program, "--version"], check=False).stdout.partition("\n")[0]


def install_command(program: str) -> str:
    manager = "dnf" if shutil.which("dnf") else "apt-get"
    return f"sudo {manager} install {_PACKAGES.get(program, program)}"
