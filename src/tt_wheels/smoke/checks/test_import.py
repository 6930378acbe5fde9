"""Check that the wheels import, load only their own libraries, load each once, and write nothing."""

from importlib.metadata import distributions
from pathlib import Path

import pytest

from tt_wheels.elf import policy
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.imports import Loaded, under_a_hashed_name, under_one_name
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.metadata import required_projects


def test_modules_import(loaded: Loaded, smoke: SmokeRequest, findings: Findings) -> None:
    if loaded.errors:
        lines = [f"{module} does not import: {error}" for module, error in loaded.errors.items()]
        pytest.fail("\n".join(lines))
    for extension, library in loaded.left_to_the_host.items():
        findings.warnings.append(f"{extension} was not loaded: it needs the excluded {library}, which this host lacks")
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


def test_each_library_is_loaded_once(loaded: Loaded, venv: Venv) -> None:
    requires: dict[str, set[str]] = {project: set() for project in loaded.projects.values()}
    for project in requires:
        for installed in distributions(name=project, path=[str(venv.site_packages)]):
            requires[project] = required_projects(installed.requires or [])
    problems = under_one_name(loaded)
    if vendored := under_a_hashed_name(loaded, requires):
        advice = "Name the first copy's wheel in `build-requires` of the second's recipe, so that repair points to it."
        problems += [*vendored, advice]
    if problems:
        pytest.fail("\n".join(problems))


@pytest.mark.last
def test_site_packages_is_untouched(venv: Venv, loaded: Loaded) -> None:
    venv.check_untouched("using the wheels")
