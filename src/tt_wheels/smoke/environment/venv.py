"""Make or open the venv under test, and run probes in it."""

import contextlib
import functools
import importlib.metadata
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.errors import Failed, MissingOnHost, OwnBug
from tt_wheels.network.uv import make_venv, uv
from tt_wheels.smoke.environment import bytecode
from tt_wheels.smoke.environment.install import install_set, note_damaged_dependencies, separate_equal_libraries
from tt_wheels.smoke.probes.probe_kit import OWN_BUG
from tt_wheels.smoke.request import SetRequest, SmokeRequest
from tt_wheels.smoke_options import DEFAULT_TIMEOUT
from tt_wheels.system.excerpt import cause_in
from tt_wheels.system.files import sha256_of, states_under
from tt_wheels.system.process import Process, Runner

PROBES = Path(__file__).parents[1] / "probes"


_SHOW_MAPPED = """
for module in "bz2 ctypes hashlib lzma sqlite3 ssl uuid zlib".split():
    try:
        __import__(module)
    except ImportError:
        pass
print(open("/proc/self/maps").read())
"""


def link_own_libraries(python: Path, folder: Path) -> bool:
    """Link into `folder` the libraries that Python loads through LD_LIBRARY_PATH. Tell whether there are any."""
    search_path = os.environ.get("LD_LIBRARY_PATH")
    if not search_path:
        return False
    mapped = set()
    answer = Runner().run([python, "-IS", "-c", _SHOW_MAPPED], check=False)
    for line in answer.stdout.strip().splitlines():
        mapped.add(Path(line.split(maxsplit=5)[-1]))

    for place in search_path.split(os.pathsep):
        for library in Path(place).glob("*.so*"):
            link = folder / library.name
            if library.resolve() in mapped and not link.exists():
                folder.mkdir(exist_ok=True)
                link.symlink_to(library.resolve())
    return folder.exists()


class ProbeFailed(Failed):
    def __init__(self, name: str, step: str, process: Process) -> None:
        self.ending = process.ending
        if process.timed_out:
            self.ending = "hung: it passed its deadline and was killed"
        super().__init__(f"the {name} probe {self.ending}, at: {step}")
        self.excerpt = cause_in(process.output)
        self.output = process.output
        self.timed_out = process.timed_out
        self.probe_step = step


class InstalledSet:
    """A venv with the set, and the way to run a command there in a clean environment."""

    timeout = DEFAULT_TIMEOUT
    _standard_library: Path

    def __init__(self, request: SetRequest, folder: Path | None = None) -> None:
        self.request = request
        self.folder = folder or request.existing or request.scratch / "venv"
        self.python = self.folder / "bin/python"
        self._python_needs: dict[str, str] = {}
        self._bytecode = bytecode.KeptBytecode(request.scratch / "bytecode")
        self._installed: dict[str, tuple[int, int, int]] = {}

    @functools.cached_property
    def site_packages(self) -> Path:
        return next(self.folder.glob("lib/python*/site-packages"))

    def runner(self, name: str) -> Runner:
        return Runner(self.request.logs / f"smoke-{name}.log")

    def install(self) -> None:
        """Make the venv and install the set. An existing environment is not changed."""
        runner = self.runner("install")
        if not self.request.existing:
            make_venv(runner, self.request.python, self.folder)
        self.make_python_start()
        if self.request.existing:
            self._bytecode.link_existing(self.site_packages)
        else:
            install_set(runner, self.request, self.python)
            separate_equal_libraries(self.site_packages)
            self._bytecode.link_installed(self.site_packages)
        self._bytecode.link_standard_library(self._standard_library)
        self._installed = states_under(self.site_packages)
        if not self.request.existing:
            sizes = {path: size for path, (size, _, _) in self._installed.items()}
            note_damaged_dependencies(self.request, self.site_packages, sizes)

    def keep_bytecode(self) -> None:
        self._bytecode.seal()

    def root_of(self, name: str) -> Path:
        """Return the folder that holds a wheel's files. For an editable install, that is not site-packages."""
        if self.request.existing:
            return self.request.wheels[name].path.parent
        return self.site_packages

    def link_python_libraries(self) -> None:
        libraries = self.request.scratch / "python-libraries"
        if link_own_libraries(self.request.python, libraries):
            self._python_needs["LD_LIBRARY_PATH"] = str(libraries)

    def make_python_start(self) -> None:
        """Check that the venv's Python starts. No wheel is installed yet, so a failure is the host's."""
        self.link_python_libraries()
        command: list[str | Path] = [self.python, *bytecode.PRINT_STANDARD_LIBRARY]
        process = self.runner("install").run(command, env=self.env(self.request.scratch), check=False)
        if not process.ok:
            raise MissingOnHost(
                f"{self.request.python} does not start without your environment's variables; "
                f"name another Python in TT_WHEELS_PYTHON\n{process.tail}"
            )
        self._standard_library = Path(process.stdout.strip())

    def versions(self) -> dict[str, Version]:
        found: dict[str, Version] = {}
        for distribution in importlib.metadata.distributions(path=[str(self.site_packages)]):
            metadata = distribution.metadata
            found[canonicalize_name(metadata["Name"])] = Version(metadata["Version"])
        return found

    def broken_requirements(self) -> str | None:
        process = uv(self.runner("install"), "pip", "check", "--python", self.python, check=False)
        if process.ok:
            return None
        return f"the installed packages break each other's requirements\n{process.tail}"

    def check_untouched(self, activity: str) -> None:
        """Fail if a file of site-packages has changed since the install."""
        changed = set()
        for path, _ in states_under(self.site_packages).items() ^ self._installed.items():
            if not path.endswith(".pyc"):  # a user's own check may start Python in its ordinary way
                changed.add(os.path.relpath(path, self.site_packages))
        if changed:
            raise Failed(f"{activity} wrote into site-packages: {', '.join(sorted(changed)[:10])}")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.request.scratch))

    def env(self, home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return a probe's variables. None is inherited, so a wheel that needs LD_LIBRARY_PATH or PYTHONPATH fails."""
        return {
            "PATH": f"{self.folder}/bin:/usr/bin:/bin",
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "PYTHONPYCACHEPREFIX": str(self._bytecode.prefix),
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
        command: list[str | Path] = [self.python, PROBES / "probe_kit.py", script, folder]
        with self.runner(script.stem).start(command, cwd=folder, env=self.env(folder, env)) as process:
            while process.handle.returncode is None and not process.timed_out:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.handle.wait(0.5)
                process.timed_out = time.time() - steps.stat().st_mtime > self.timeout
            step = steps.read_text().splitlines()[-1]
        if (folder / OWN_BUG).exists():
            raise OwnBug(f"the {script.stem} probe crashed, at: {step}\n{process.tail}")
        if not process.ok or not (folder / "answer.json").exists():
            raise ProbeFailed(script.stem, step, process)
        return json.loads((folder / "answer.json").read_text())


class Venv(InstalledSet):
    """The installed set as a check sees it: with the options of the smoke test."""

    request: SmokeRequest

    def __init__(self, request: SmokeRequest) -> None:
        super().__init__(request)
        self.timeout = request.options.timeout


def fingerprints(venv: Venv, names: Sequence[str]) -> list[object]:
    """Return the hash of each of these wheels that the set has. An installed package gives its place and version."""
    found: list[object] = []
    for name in names:
        wheel = venv.request.wheels.get(name)
        if wheel and wheel.path.is_file():
            found.append(sha256_of(wheel.path))
        elif wheel:
            found.append([str(wheel.path), str(venv.versions().get(name))])
    return found
