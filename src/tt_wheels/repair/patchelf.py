"""Patch one ELF file with patchelf, and read the result back to check it."""

import shutil
from pathlib import Path
from sysconfig import get_path

from tt_wheels.elf.reader import Elf, mapped, read_elf, well_formed
from tt_wheels.elf.strip import appended_data
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.repair.plan import Node
from tt_wheels.system.process import Runner


def _program() -> str:
    # The patchelf of our own venv comes first, because distributions ship releases that corrupt libraries.
    found = shutil.which("patchelf", path=get_path("scripts")) or shutil.which("patchelf")
    if not found:
        raise MissingOnHost("patchelf is not installed", "Run `pip install 'patchelf>=0.19'`.")
    return found


def _rpath_arguments(before: Elf, after: Elf) -> list[str]:
    if (before.rpath, before.runpath) == (after.rpath, after.runpath):
        return []
    if after.runpath:
        return ["--set-rpath", ":".join(after.runpath)]
    if after.rpath:
        return ["--force-rpath", "--set-rpath", ":".join(after.rpath)]
    return ["--remove-rpath"]


def arguments_for(node: Node) -> tuple[str, ...]:
    """Return patchelf's arguments for the node. They are empty if the file needs no change."""
    before = node.file.elf
    after = node.after
    arguments = _rpath_arguments(before, after)
    for old, new in node.renamed.items():
        arguments += ["--replace-needed", old, new]
    for library in node.dropped:
        arguments += ["--remove-needed", library]
    if after.soname and after.soname != before.soname:
        arguments += ["--set-soname", after.soname]
    if after.interpreter and after.interpreter != before.interpreter:
        arguments += ["--set-interpreter", after.interpreter]
    return tuple(arguments)


def patch(runner: Runner, node: Node, source: Path, target: Path) -> None:
    before = node.file.elf
    steps = [arguments_for(node)]
    if before.rpath and before.runpath and _rpath_arguments(before, node.after):
        # patchelf changes only one of the two tags when a file has both.
        steps.insert(0, ("--remove-rpath",))
    current = source
    for arguments in steps:
        process = runner.run([_program(), *arguments, "--output", target, current], check=False)
        if not process.ok or not target.exists():
            cause = process.tail or process.ending
            raise Failed(f"patchelf could not patch {node.member}: {cause}", "Link it again.")
        current = target
    _check_result(node, read_elf(target, f"{node.member}, as patchelf wrote it,"))
    if before.is_program:
        _restore_appended_data(node, source, target)


def _restore_appended_data(node: Node, source: Path, target: Path) -> None:
    """Append a program's trailing data again. The program reads it from the end, where patchelf adds its tables."""
    with well_formed(node.member), mapped(source) as data:
        appended = appended_data(data)
    with mapped(target) as data:
        is_at_the_end = not appended or data[-len(appended) :] == appended
    if not is_at_the_end:
        with target.open("ab") as file:
            file.write(appended)


def _check_result(node: Node, result: Elf) -> None:
    after = node.after
    for part, found, wanted in [
        ("needed libraries", result.needed, after.needed),
        ("filters", result.filters + result.auxiliaries, after.filters + after.auxiliaries),
        ("symbol versions", result.versions, after.versions),
        ("soname", result.soname, after.soname),
        ("RPATH", result.rpath, after.rpath),
        ("RUNPATH", result.runpath, after.runpath),
        ("loader", result.interpreter, after.interpreter),
        ("segment alignment", result.aligned, True),
    ]:
        if found != wanted:
            raise Failed(
                f"patchelf left {node.member} with the {part} {found}, not {wanted}",
                f"Check that {_program()} is patchelf 0.19.",
            )
