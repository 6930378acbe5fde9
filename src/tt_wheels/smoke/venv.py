"""A fresh venv that holds the wheels, driven from outside."""

import contextlib
import importlib.metadata
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.uv import make_venv, uv, uv_from_cache
from tt_wheels.records import HOST_FAULT
from tt_wheels.smoke.interpreter import link_own_libraries
from tt_wheels.smoke.request import SmokeRequest

PROBES = Path(__file__).with_name("probes")


class ProbeFailed(Failed):
    def __init__(self, name: str, step: str, process: Process) -> None:
        self.ending = process.ending
        if process.timed_out:
            self.ending = "hung: it passed its deadline and was killed"
        super().__init__(f"the {name} probe {self.ending}, at: {step}")
        self.excerpt = process.tail
        self.output = process.output
        self.timed_out = process.timed_out
        self.probe_step = step


def _demand(process: Process, meaning: str) -> None:
    if not process.ok:
        raise Failed(f"{meaning}\n{process.tail}")


class Venv:
    site_packages: Path

    def __init__(self, request: SmokeRequest) -> None:
        self.request = request
        self.folder = request.scratch / "venv"
        self.python = self.folder / "bin/python"
        self._python_needs: dict[str, str] = {}
        self._installed: dict[str, tuple[int, int]] = {}

    def runner(self, name: str) -> Runner:
        return Runner(self.request.logs / f"smoke-{name}.log")

    def install(self) -> None:
        runner = self.runner("install")
        make_venv(runner, self.request.python, self.folder)
        self.site_packages = next(self.folder.glob("lib/python*/site-packages"))
        self._make_python_start(runner)
        _demand(self._uv_install(runner), "uv cannot install the wheels together")
        self._installed = self._snapshot()

    def _make_python_start(self, runner: Runner) -> None:
        """This comes before any wheel is installed, so a failure cannot be theirs."""
        libraries = self.request.scratch / "python-libraries"
        if link_own_libraries(self.python, libraries):
            self._python_needs["LD_LIBRARY_PATH"] = str(libraries)
        process = runner.run([self.python, "-c", "pass"], env=self.env(self.request.scratch), check=False)
        if not process.ok:
            raise MissingOnHost(
                f"{HOST_FAULT}: {self.request.python} does not start without your environment's variables; "
                f"name another Python in TT_WHEELS_PYTHON\n{process.tail}"
            )

    def _uv_install(self, runner: Runner) -> Process:
        request = self.request
        command: list[str | Path] = ["pip", "install", "--python", self.python]
        if request.lock:
            command += ["-r", request.lock]
            # What is locked by hash cannot be stale, and behind a mirror that forbids caching uv would fetch it anew.
            from_cache = uv_from_cache(runner, *command, cwd=request.scratch)
            if from_cache.ok:
                return from_cache
        else:
            command += [wheel.path for wheel in request.wheels.values()]
        return uv(runner, *command, cwd=request.scratch, check=False)

    def versions(self) -> dict[str, Version]:
        found: dict[str, Version] = {}
        for distribution in importlib.metadata.distributions(path=[str(self.site_packages)]):
            found[canonicalize_name(distribution.name)] = Version(distribution.version)
        return found

    def check_requirements(self) -> None:
        process = uv(self.runner("install"), "pip", "check", "--python", self.python, check=False)
        _demand(process, "the installed packages break each other's requirements")

    def _snapshot(self) -> dict[str, tuple[int, int]]:
        found = {}
        for top, _, names in os.walk(self.site_packages):
            for name in names:
                if name.endswith(".pyc"):  # a user's own check may start Python in its ordinary way
                    continue
                state = os.lstat(f"{top}/{name}")
                found[f"{top}/{name}"] = (state.st_size, state.st_mtime_ns)
        return found

    def check_untouched(self, activity: str) -> None:
        """Fail if a file of site-packages has changed since the install."""
        changed = set()
        for path, _ in self._snapshot().items() ^ self._installed.items():
            changed.add(os.path.relpath(path, self.site_packages))
        if changed:
            raise Failed(f"{activity} wrote into site-packages: {', '.join(sorted(changed)[:10])}")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.request.scratch))

    def env(self, home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Nothing of the caller's: a wheel that works only through LD_LIBRARY_PATH or PYTHONPATH must fail."""
        return {
            "PATH": f"{self.folder}/bin:/usr/bin:/bin",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "PYTHONPYCACHEPREFIX": str(self.request.scratch / "bytecode"),
            **self._python_needs,
            **self.request.env,
            **(extra or {}),
        }

    def probe(self, script: Path, env: Mapping[str, str] | None = None, **arguments: object) -> Any:
        """Call the script's `main(step, **arguments)`. Each call of `step(name)` starts a new deadline."""
        folder = self.new_folder()
        (folder / "arguments.json").write_text(json.dumps(arguments))
        steps = folder / "steps"
        steps.write_text("start\n")
        command: list[str | Path] = [self.python, "-P", PROBES / "probe_kit.py", script, folder]
        with self.runner(script.stem).start(command, cwd=folder, env=self.env(folder, env)) as process:
            while process.handle.returncode is None and not process.timed_out:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.handle.wait(0.5)
                process.timed_out = time.time() - steps.stat().st_mtime > self.request.options.timeout
            step = steps.read_text().splitlines()[-1]
        if not process.ok or not (folder / "answer.json").exists():
            raise ProbeFailed(script.stem, step, process)
        return json.loads((folder / "answer.json").read_text())
