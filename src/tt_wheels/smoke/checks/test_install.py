"""The wheels install together in a fresh venv."""

import zipfile

import pytest
from packaging.utils import parse_wheel_filename

from tt_wheels.smoke.contents import is_namespace_stub, overwritten
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import does_not_apply
from tt_wheels.smoke.request import Findings, SmokeRequest


def test_these_very_wheels_install(venv: Venv, smoke: SmokeRequest) -> None:
    if smoke.existing:
        does_not_apply("--venv installs nothing")
    installed = venv.versions()
    for name, wheel in smoke.wheels.items():
        version = parse_wheel_filename(wheel.path.name)[1]
        if installed.get(name) != version:
            pytest.fail(f"{name} {installed.get(name)} was installed, not {version}")


def _is_shared_namespace(path: str, projects: list[str], venv: Venv) -> bool:
    """Tell whether the copies only declare one namespace, in different words."""
    for project in projects:
        wheel = venv.request.wheels.get(project)
        if wheel and not venv.request.existing and not is_namespace_stub(zipfile.Path(wheel.path, path)):
            return False
    return is_namespace_stub(venv.site_packages / path)


def test_no_wheel_overwrites_another(venv: Venv, smoke: SmokeRequest) -> None:
    lines = []
    for path, projects in overwritten(venv.site_packages, smoke.wheels).items():
        if not _is_shared_namespace(path, projects, venv):
            lines.append(f"{' and '.join(projects)} install different code at {path}")
    if lines:
        pytest.fail("\n".join([*lines[:10], "The order of installing decides which stays. Keep it in one wheel."]))


def test_uv_pip_check(venv: Venv, smoke: SmokeRequest, findings: Findings) -> None:
    broken = venv.broken_requirements()
    if broken and smoke.existing:  # developers override requirements on purpose
        findings.warnings.append(" ".join(broken.split()))
    elif broken:
        pytest.fail(broken)
