"""Undo the repair of an official wheel, to have real input for our repair."""

import re
import shutil
import subprocess
import sysconfig
import zipfile
from pathlib import Path

from support.sandbox import MINIATURES, write_files
from support.wheels import write_wheel
from tt_wheels.elf.reader import is_host_elf_file, read_elf

PATCHELF = Path(sysconfig.get_path("scripts"), "patchelf")


def _soname_before_repair(name):
    return re.match(r".*?\.so(\.\d+)?", re.sub(r"-[0-9a-f]{8}\.", ".", name, count=1))[0]


def unrepaired_files(official, folder, *, developer_tree):
    """Write the wheel's files into `folder`/stage as a compile leaves them, with absolute RPATHs into `folder`/tree.

    A developer's tree also holds the wheel's own libraries, first in every RPATH.
    """
    stage, outside, own = folder / "stage", folder / "tree/deps/lib", folder / "tree/build/lib"
    with zipfile.ZipFile(official) as archive:
        archive.extractall(stage)
    (vendored,) = stage.glob("*.libs")
    renames = {path.name: _soname_before_repair(path.name) for path in vendored.iterdir()}
    outside.mkdir(parents=True)
    for name, soname in renames.items():
        (vendored / name).rename(outside / soname)
    shutil.rmtree(next(stage.glob("*.dist-info/sboms")))

    for path in filter(is_host_elf_file, [*outside.iterdir(), *stage.rglob("*.so*")]):
        elf = read_elf(path, path.name)
        edits = [word for name in elf.needed if name in renames for word in ("--replace-needed", name, renames[name])]
        rpath = [own] * (developer_tree and path.parent != outside) + [outside]
        rpath += [entry for entry in elf.search_path if not entry.endswith(".libs") and path.parent != outside]
        edits += ["--set-soname", path.name] if path.parent == outside else []
        edits += ["--force-rpath", "--set-rpath", ":".join(map(str, rpath))] if elf.search_path else []
        if edits:
            subprocess.run([PATCHELF, *edits, path], check=True)
    if developer_tree:
        shutil.copytree(next(stage.glob("*/build/lib")), own)
    return stage


def make_raw(official, folder, *, developer_tree):
    """Write the unrepaired files as a wheel in `folder`, and return its path."""
    stage = unrepaired_files(official, folder, developer_tree=developer_tree)
    name, version, python, abi, platform = official.stem.split("-")
    files = {str(path.relative_to(stage)): path for path in sorted(stage.rglob("*")) if path.is_file()}
    files = {member: path for member, path in files.items() if not member.endswith(("info/RECORD", "info/WHEEL"))}
    wheel = write_wheel(
        folder, files, name=name, version=version, tag=f"{python}-{abi}-linux_{platform.split('_', 3)[3]}"
    )
    shutil.rmtree(stage)
    return wheel


def make_compiled_checkout(official, folder, *, forgotten):
    """Make a checkout with the wheel's run-time sources, whose packaging leaves out the paths in `forgotten`.

    Nothing is compiled: build/package holds the official binaries, unrepaired, and the backend only zips that folder.
    """
    stage = unrepaired_files(official, folder, developer_tree=True)
    checkout = folder / "tree"
    for source in [*stage.glob("ttnn/**/*.[ch]pp"), *stage.glob("ttnn/**/*.h")]:
        copy = checkout / source.relative_to(stage / "ttnn")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.hardlink_to(source)
    for name in forgotten:
        (stage / "ttnn" / name).unlink()
    shutil.copy(next(stage.glob("ttnn/_ttnn*.so")), checkout / "build/lib")
    stage.rename(checkout / "build/package")
    (checkout / "runtime").mkdir(exist_ok=True)
    files = {
        ".gitignore": "/build/\n/deps/\n/runtime/\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "zip_backend"\nbackend-path = ["."]\n',
        "zip_backend.py": (MINIATURES / "zip_backend.py").read_text(),
    }
    return write_files(checkout, files)
