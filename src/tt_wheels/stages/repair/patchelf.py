"""Patch one ELF file, and believe only what can be read back from it."""

import posixpath
import shutil
from pathlib import Path
from sysconfig import get_path

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.host.process import Runner
from tt_wheels.stages.repair.plan import Node
from tt_wheels.wheel.elf import Elf, read_elf


def _program() -> str:
    # The copy beside us comes first: distributions ship releases that corrupt libraries.
    found = shutil.which("patchelf", path=get_path("scripts")) or shutil.which("patchelf")
    if not found:
        raise MissingOnHost("patchelf is not installed", "Run `pip install 'patchelf>=0.19'`.")
    return found


def _new_names(node: Node) -> dict[str, str]:
    """The needed libraries that are bound to a file of another name."""
    names = {}
    for old, bound in node.links.items():
        new = posixpath.basename(bound)
        if new != old:
            names[old] = new
    return names


def _name_arguments(node: Node) -> list[str]:
    arguments = []
    for old, new in _new_names(node).items():
        arguments += ["--replace-needed", old, new]
    for library in node.dropped:
        arguments += ["--remove-needed", library]
    if node.soname:
        arguments += ["--set-soname", node.soname]
    return arguments


def _rpath_arguments(rpath: list[str]) -> list[str]:
    if not rpath:
        return ["--remove-rpath"]
    # DT_RPATH, unlike DT_RUNPATH, comes before LD_LIBRARY_PATH.
    return ["--force-rpath", "--set-rpath", ":".join(rpath)]


def patch(runner: Runner, node: Node, rpath: list[str], source: Path, target: Path) -> Elf | None:
    """Write the patched file to `target`; None if the source is right as it is."""
    elf = node.elf
    arguments = _name_arguments(node)
    both_are_right = elf.rpath == elf.runpath == tuple(rpath)
    if elf.rpath and elf.runpath and not both_are_right:
        # patchelf changes only one of the two tags when a file has both.
        runner.run([_program(), "--remove-rpath", "--output", target, source])
        source = target
        arguments += _rpath_arguments(rpath)
    elif rpath != list(elf.search_path):
        arguments += _rpath_arguments(rpath)
    if not arguments:
        return None
    process = runner.run([_program(), *arguments, "--output", target, source], check=False)
    if not process.ok or not target.exists():
        cause = process.tail or process.ending
        raise Failed(f"patchelf could not patch {node.member}: {cause}", "Link it again.")
    result = read_elf(target, f"{node.member}, as patchelf wrote it,")
    _check_result(node, rpath, result)
    return result


def _check_result(node: Node, rpath: list[str], result: Elf) -> None:
    elf = node.elf
    renamed = _new_names(node)
    needed = [renamed.get(name, name) for name in elf.needed if name not in node.dropped]
    versions = {renamed.get(name, name): wanted for name, wanted in elf.versions.items()}
    for what, found, wanted in [
        ("needed libraries", list(result.needed), needed),
        ("symbol versions", result.versions, versions),
        ("soname", result.soname, node.soname or elf.soname),
        ("RPATH", list(result.search_path), rpath),
        ("segment alignment", result.aligned, True),
    ]:
        if found != wanted:
            raise Failed(
                f"patchelf left {node.member} with the {what} {found}, not {wanted}",
                f"Check that {_program()} is patchelf 0.19.",
            )
