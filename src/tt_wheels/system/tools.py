"""Ask the host's programs for their versions, and say how to install them."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.system.files import digest_of, sha256_of
from tt_wheels.system.process import Runner

_PACKAGES = {"c++": "g++", "cc": "gcc", "ninja": "ninja-build"}
_PACKAGE_DATABASES = ("/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/lib/apk/db/installed")


def printed_version(command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Return all that the command prints for `--version`. With `ccache gcc`, that is the compiler's answer."""
    if not shutil.which(command[0], path=(env or os.environ).get("PATH")):
        return "none"
    return Runner().run([*command, "--version"], env=env, check=False).stdout


def version_line(program: str) -> str:
    return printed_version([program]).partition("\n")[0]


def command_in(env: Mapping[str, str], variable: str, default: str) -> list[str]:
    """Return the words of a command such as $CC."""
    try:
        return shlex.split(env.get(variable, "")) or [default]
    except ValueError as error:
        raise BadInput(f"${variable} is not a command: {error}", f"Check the quotes in ${variable}.") from None


def install_command(program: str) -> str:
    manager = "dnf" if shutil.which("dnf") else "apt-get"
    return f"sudo {manager} install {_PACKAGES.get(program, program)}"


def installed_packages() -> str:
    """Return a digest of the system's package database, which changes with any header or library that it installs."""
    dpkg = Path(os.environ.get("DPKG_ADMINDIR", "/var/lib/dpkg"), "status")
    files = [dpkg, *map(Path, _PACKAGE_DATABASES), *sorted(Path("/var/lib/pacman/local").glob("*/desc"))]
    return digest_of([sha256_of(file) for file in files if os.access(file, os.R_OK)])
