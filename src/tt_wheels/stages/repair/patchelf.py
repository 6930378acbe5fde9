"""Patch one ELF file, and believe only what can be read back from it."""

import posixpath
import shutil
from pathlib import Path
from sysconfig import get_path

from tt_wheels.errors import Failed, HostLacks
from tt_wheels.host.process import Runner
from tt_wheels.stages.repair.plan import Node
from tt_wheels.wheel.elf import Elf, read_elf


def _program() -> str:
    # The copy that was installed beside us comes first: distributions ship releases that corrupt libraries.
    found = shutil.which("patchelf", path=get_path("scripts")) or shutil.which("patchelf")
    if not found:
        raise HostLacks("patchelf is not installed", "Run `pip install 'patchelf>=0.19'`.")
    return found


def patch(runner: Runner, node: Node, rpath: list[str], source: Path, target: Path) -> Elf | None:
    """Write the patched file to `target`; None if the source is right as it is."""
    elf = node.elf
    renamed = {old: new for old, bound in node.links.items() if (new := posixpath.basename(bound)) != old}
    arguments = [word for old, new in renamed.items() for word in ("--replace-needed", old, new)]
    arguments += [word for library in node.dropped for word in ("--remove-needed", library)]
    arguments += ["--set-soname", node.soname] if node.soname else []
    # patchelf changes only one of the two tags when a file has both.
    clear = bool(elf.rpath and elf.runpath) and not (list(elf.rpath) == list(elf.runpath) == rpath)
    if clear:
        runner.run([_program(), "--remove-rpath", "--output", target, source])
        source = target
    if clear or rpath != list(elf.search_path):
        # DT_RPATH, unlike DT_RUNPATH, comes before LD_LIBRARY_PATH.
        arguments += ["--force-rpath", "--set-rpath", ":".join(rpath)] if rpath else ["--remove-rpath"]
    if not arguments:
        return None
    process = runner.run([_program(), *arguments, "--output", target, source], check=False)
    if not process.ok or not target.exists():
        raise Failed(f"patchelf could not patch {node.member}: {process.tail or process.ending}", "Link it again.")

    result = read_elf(target, f"{node.member}, as patchelf wrote it,")
    needed = [renamed.get(library, library) for library in elf.needed if library not in node.dropped]
    for what, found, wanted in [
        ("needed libraries", list(result.needed), needed),
        ("symbol versions", result.versions, {renamed.get(k, k): v for k, v in elf.versions.items()}),
        ("soname", result.soname, node.soname or elf.soname),
        ("RPATH", list(result.search_path), rpath),
        ("segment alignment", result.aligned, True),
    ]:
        if found != wanted:
            raise Failed(
                f"patchelf left {node.member} with the {what} {found}, not {wanted}",
                f"Check that {_program()} is patchelf 0.19.",
            )
    return result
