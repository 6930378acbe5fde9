"""Find the processes that hold a card open. Monitors share a card with any job, and are left out."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

_MONITOR = re.compile(r"tt[-_](smi|top|toplike|telemetry)(?![a-z])|nvtop$")


def _program(root: Path, pid: str) -> str:
    """Return the name of a process, or of the script that it runs. Other arguments may hold secrets."""
    try:
        words = (root / f"proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    except OSError:
        return ""
    name = Path(words[0]).name
    if name.startswith("python") and "-c" not in words:
        for word in words[1:]:
            if word and not word.startswith("-"):
                return Path(word).name
    return name


def _named(root: Path, pids: set[str]) -> list[str]:
    names = []
    for pid in sorted(pids):
        program = _program(root, pid)
        if not _MONITOR.match(program):
            names.append(f"{pid} ({program or 'not visible from here'})")
    return names


def _with_a_descriptor(root: Path, nodes: Sequence[Path]) -> set[str]:
    files = {node.resolve() for node in nodes}
    pids = set()
    for process in root.glob("proc/[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):  # it was closed meanwhile
                    if descriptor.readlink() in files:
                        pids.add(process.name)
    return pids


def _listed_by_the_driver(root: Path, nodes: Sequence[Path]) -> set[str]:
    pids = set()
    for node in nodes:
        with contextlib.suppress(OSError):  # tt-kmd has this file from 2.5
            pids.update((root / f"proc/driver/tenstorrent/{node.name}/pids").read_text().split())
    return pids


def holders(root: Path, nodes: Sequence[Path]) -> list[str]:
    names = _named(root, _with_a_descriptor(root, nodes))
    if names:
        return names
    # The driver also sees other users and containers. But it lists the opener, which may have forked and ended.
    return _named(root, _listed_by_the_driver(root, nodes))
