"""How the closing report and the pages end: what the host needs, and what to run."""

import re
from dataclasses import replace
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.hardware import NextSteps
from tt_wheels.wheelhouse import evidence, failures, verdict
from tt_wheels.wheelhouse.manifest import Manifest

_ON_EVERY_LINUX = re.compile(r"ld-linux|ld64|lib(c|m|dl|rt|util|pthread|gcc_s)\.so")


def _system_needs(manifest: Manifest) -> list[str]:
    glibcs = []
    libraries: set[str] = set()
    for wheel in manifest.wheels:
        # An installer goes by the tag in the file's name, and takes the oldest of several.
        tags = re.findall(r"manylinux_2_(\d+)_(\w+)", wheel.file)
        if tags:
            glibcs.append(min((int(minor), cpu) for minor, cpu in tags))
        libraries.update(name for name in wheel.audit.host_libraries if not _ON_EVERY_LINUX.match(name))
    needs = []
    if glibcs:
        minor, cpu = max(glibcs)
        needs.append(f"Linux on {cpu}, with glibc 2.{minor} or later")
    if libraries:
        needs.append(f"The system's libraries {', '.join(sorted(libraries))}")
    return needs


def next_steps(folder: Path, manifest: Manifest) -> NextSteps:
    wheels = [folder / wheel.file for wheel in manifest.wheels]
    runs = evidence.current(folder, manifest)
    levels = verdict.of_runs(runs)
    served = [run for run in runs.values() if "serve" in verdict.passed_levels(verdict.of_run(run))]
    ending = hardware.load(manifest.hardware).next_steps(wheels, served)
    needs = [f"CPython {manifest.python}", *_system_needs(manifest), *ending.host_needs, *manifest.host_needs]
    failed = [result.level for result in failures.failed_levels(levels)]
    if failed and ending.command:
        return NextSteps(needs, f"No serve command is given, since these wheels failed at {', '.join(failed)}.")
    return replace(ending, host_needs=needs)
