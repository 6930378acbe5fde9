"""Archives that are laid out as SFPI's are, and a version file that names one."""

import hashlib
import platform
import subprocess

from support.sandbox import write_files

VERSION_FILE = "ttnn/tt_metal/sfpi-version"
COMPILER = "compiler/bin/riscv-tt-elf-g++"


def toolchain(folder, version, otherwise="exit 1"):
    """Its compiler prints SFPI's banner, and leaves all else to the command `otherwise`."""
    banner = f"riscv-tt-elf-g++ (tenstorrent/sfpi:{version}[873]) 15.1.0"
    script = f'#!/bin/sh\nif [ "$1" = --version ]; then echo "{banner}"; exit; fi\n{otherwise}\n'
    write_files(folder, {COMPILER: script, "include/sfpi.h": "#pragma once\n"})
    (folder / COMPILER).chmod(0o755)
    return folder


def packed(folder, root, version):
    """As a release under `root`."""
    archive = root / f"releases/download/{version}/sfpi_{version}_{platform.machine()}_debian.txz"
    archive.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-I", "xz -0", "-cf", archive, "-C", folder.parent, folder.name], check=True)
    return archive


def naming(archive, repository, version):
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    lines = [f"sfpi_repo='{repository}'", f"sfpi_version='{version}'", "sfpi_base='7.0.0'"]
    for kind in ("debian_txz", "debian_deb"):
        lines.append(f"sfpi_{platform.machine()}_{kind}_hash='{sha256}'")
    return {VERSION_FILE: "\n".join(lines)}
