"""Ask Ninja about a build folder, and follow its progress."""

import contextlib
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from tt_wheels.system.process import Runner

STATUS = "[%f/%t] "
STEP = re.compile(r"\s*\[(\d+)/(\d+)\] (.*)")
_CONFIGURED = re.compile(r"-- Build files have been written to: (.+)")


def build_folders(project: Path) -> list[Path]:
    """Return the project's build folders. Those of its downloads lie deeper, and are CMake's own business."""
    files = [*project.glob("*/build.ninja"), *project.glob("build/*/build.ninja")]
    return sorted({file.parent.resolve() for file in files if not (file.parents[1] / "build.ninja").exists()})


def may_have_read(folder: Path, file_names: Collection[str]) -> bool:
    """Tell quickly whether any compile may have included a file of one of these names."""
    log = folder / ".ninja_deps"
    recorded = log.read_bytes() if file_names and log.is_file() else b""
    return any(os.fsencode(name) in recorded for name in file_names)


def targets_that_read(folder: Path, matters: Callable[[Path], bool]) -> set[Path]:
    """Return the outputs whose compile included a file that matters. This takes seconds."""
    readers = defaultdict(list)
    target = ""
    for line in Runner().run(["ninja", "-C", folder, "-t", "deps"], check=False).stdout_lines:
        if line.startswith(" "):
            readers[line].append(target)
        else:
            target = line.partition(": #deps")[0]
    return {folder / target for line in readers if matters(folder / line.strip()) for target in readers[line]}


def _last_times(folder: Path) -> dict[str, float]:
    """Return how long each output took the last time, by Ninja's log."""
    times = {}
    with contextlib.suppress(OSError):
        for line in (folder / ".ninja_log").read_text(errors="replace").splitlines():
            fields = line.split("\t")
            if len(fields) == 5:
                times[fields[3]] = float(fields[1]) - float(fields[0])
    return times


def _output_of(description: str) -> str:
    """CMake's descriptions end in the output, as in "Building CXX object a.o"."""
    return description.strip().rpartition(" ")[2]


class BuildProgress:
    """Reports a build's progress from its output. Steps differ a hundredfold, so each counts as its last time.

    Where most steps have never run, only their number is told, and no time.
    """

    def __init__(self, runner: Runner, project: Path | None) -> None:
        """`project` is None if the build folder is out of reach, in a container."""
        self._runner = runner
        self._project = project
        self._is_configured = False
        self._times: dict[str, float] = {}
        self._done = 0.0

    def _plan(self, folder: Path) -> None:
        # Under any other name, Ninja does not first ask CMake to check its globs, at which a dry run would stop.
        alias = folder / "dry-run.ninja"
        alias.write_text("include build.ninja\n")
        env = {**os.environ, "NINJA_STATUS": STATUS}
        listed = Runner().run(["ninja", "-C", folder, "-f", alias.name, "-n"], env=env, check=False)
        outputs = [_output_of(step[3]) for step in map(STEP.match, listed.stdout_lines) if step]
        last = _last_times(folder)
        known = {output: last[output] for output in outputs if output in last}
        new_objects = [output for output in outputs if output.endswith(".o") and output not in last]
        if len(new_objects) < len(known):
            self._times = {**dict.fromkeys(new_objects, statistics.mean(known.values())), **known}

    def __call__(self, line: str) -> None:
        configured = _CONFIGURED.match(line)
        if configured:
            folder = Path(configured[1].strip())
            if not self._project:
                self._is_configured = True
            elif folder.resolve() in build_folders(self._project):
                self._is_configured = True
                self._plan(folder)
        step = STEP.match(line)
        if not step or not self._is_configured:  # CMake's downloads have steps of their own
            return
        if self._times:
            time = self._times.pop(_output_of(step[3]), 0)
            self._done += time
            self._runner.progress(self._done, self._done + sum(self._times.values()))
        else:
            self._runner.progress(int(step[1]), int(step[2]), is_even=False)
