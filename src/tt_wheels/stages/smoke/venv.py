"""A fresh venv that holds the wheels, driven from outside."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tt_wheels.errors import Failed
from tt_wheels.host.process import Process, Runner
from tt_wheels.host.python import MINOR
from tt_wheels.host.uv import make_venv, uv, uv_from_cache
from tt_wheels.stages.smoke.request import SmokeRequest


class ProbeFailed(Failed):
    def __init__(self, name: str, step: str, process: Process) -> None:
        ending = "hung: it passed its deadline and was killed" if process.timed_out else process.ending
        super().__init__(f"the {name} probe {ending}, at: {step}")
        self.excerpt, self.output, self.probe_step = process.tail, process.output, step


def _demand(process: Process, meaning: str) -> None:
    if not process.ok:
        raise Failed(f"{meaning}\n{process.tail}")


class Venv:
    def __init__(self, request: SmokeRequest) -> None:
        self.request = request
        self.folder = request.scratch / "venv"
        self.python = self.folder / "bin/python"
        self.site_packages = self.folder / f"lib/python{MINOR}/site-packages"
        self._installed: dict[str, tuple[int, int]] = {}

    def runner(self, name: str) -> Runner:
        return Runner(self.request.logs / f"smoke-{name}.log")

    def install(self) -> None:
        request, runner = self.request, self.runner("install")
        make_venv(runner, request.python, self.folder)
        wanted: list[str | Path] = ["-r", request.lock] if request.lock else [w.path for w in request.wheels.values()]
        install: list[str | Path] = ["pip", "install", "--python", self.python, *wanted]
        # What is locked by hash cannot be stale, and behind a mirror that forbids caching uv would fetch it anew.
        if not (request.lock and uv_from_cache(runner, *install, cwd=request.scratch).ok):
            _demand(uv(runner, *install, cwd=request.scratch, check=False), "uv cannot install the wheels together")
        self._installed = self._snapshot()

    def check_requirements(self) -> None:
        process = uv(self.runner("install"), "pip", "check", "--python", self.python, check=False)
        _demand(process, "the installed packages break each other's requirements")

    def _snapshot(self) -> dict[str, tuple[int, int]]:
        found = {}
        for top, _, names in os.walk(self.site_packages):
            for name in names:
                state = os.lstat(f"{top}/{name}")
                found[f"{top}/{name}"] = (state.st_size, state.st_mtime_ns)
        return found

    def written(self) -> list[str]:
        """The files of site-packages that have changed since the install."""
        changed = {path for path, _ in self._snapshot().items() ^ self._installed.items()}
        return sorted(os.path.relpath(path, self.site_packages) for path in changed)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.request.scratch))

    def env(self, home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Nothing of the caller's: a wheel that works only through LD_LIBRARY_PATH or PYTHONPATH must fail."""
        return {
            "PATH": f"{self.folder}/bin:/usr/bin:/bin",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "PYTHONPYCACHEPREFIX": str(self.request.scratch / "bytecode"),
            **(extra or {}),
        }

    def probe(self, script: Path, env: Mapping[str, str] | None = None, **arguments: Any) -> Any:
        """Call the script's `main(step, **arguments)`. Each call of `step(name)` starts a new deadline."""
        folder = self.new_folder()
        (folder / "arguments.json").write_text(json.dumps(arguments))
        steps = folder / "steps"
        steps.write_text("start\n")
        command: list[str | Path] = [self.python, "-P", Path(__file__).with_name("inside.py"), script, folder]
        with self.runner(script.stem).start(command, cwd=folder, env=self.env(folder, env)) as process:
            while process.handle.returncode is None and not process.timed_out:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.handle.wait(0.5)
                process.timed_out = time.time() - steps.stat().st_mtime > self.request.options.timeout
            step = steps.read_text().splitlines()[-1]
        if not process.ok or not (folder / "answer.json").exists():
            raise ProbeFailed(script.stem, step, process)
        return json.loads((folder / "answer.json").read_text())
