"""The wheels import, load only their own libraries, and write nothing."""

from pathlib import Path

import pytest

from tt_wheels.elf import policy
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings
from tt_wheels.smoke.imports import Loaded
from tt_wheels.smoke.request import SmokeRequest
from tt_wheels.system.globs import matches_any


def test_modules_import(loaded: Loaded, smoke: SmokeRequest, findings: Findings) -> None:
    if loaded.errors:
        lines = [f"{module} does not import: {error}" for module, error in loaded.errors.items()]
        pytest.fail("\n".join(lines))
    for name, wheel in smoke.wheels.items():
        missing = set(wheel.imports_need) - smoke.wheels.keys()
        if missing:
            findings.warnings.append(f"the modules of {name} were not tried: they need {', '.join(sorted(missing))}")
    if not loaded.tried:
        pytest.skip("no module of the set was imported; a recipe's `imports` names them")


def test_libraries_come_from_the_venv(loaded: Loaded, venv: Venv, smoke: SmokeRequest) -> None:
    excluded = []
    for wheel in smoke.wheels.values():
        excluded += wheel.exclude
    queue = [(path, elf) for path, elf in loaded.ours.items() if path in loaded.by_name[path.name]]
    seen = set(dict(queue))
    strays = []
    for needer, elf in queue:
        for library in elf.needed:
            name = Path(library).name
            if policy.host_supplies(name) or policy.is_libpython(name) or matches_any(name, excluded):
                continue
            for path, found in loaded.by_name[name].items():
                if not path.is_relative_to(venv.folder.resolve()):
                    strays.append(f"{needer.name} loads {name} from outside the venv: {path}")
                elif path not in seen:
                    seen.add(path)
                    queue.append((path, found))
    if strays:
        pytest.fail("\n".join([*strays[:10], "`tt-wheels repair` vendors such libraries."]))


def test_each_library_is_loaded_once(loaded: Loaded) -> None:
    shipped = set()
    needed: set[str] = set()
    for path, elf in loaded.ours.items():
        shipped.add(elf.soname or path.name)
        needed.update(elf.needed)
    twice = []
    # Extensions of different packages may share a file name; they have no soname, or one that nothing needs.
    for name in sorted(shipped & needed):
        copies = list(map(str, loaded.by_name[name]))
        if len(copies) > 1:
            twice.append(f"{name} is loaded from {' and '.join(copies)}")
    if twice:
        pytest.fail("\n".join(twice))


@pytest.mark.last
def test_site_packages_is_untouched(venv: Venv, loaded: Loaded) -> None:
    venv.check_untouched("using the wheels")
