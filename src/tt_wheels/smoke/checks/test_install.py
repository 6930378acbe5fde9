"""The wheels install together in a fresh venv."""

import pytest
from packaging.utils import parse_wheel_filename

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings, does_not_apply
from tt_wheels.smoke.request import SmokeRequest


def test_these_very_wheels_install(venv: Venv, smoke: SmokeRequest) -> None:
    if smoke.existing:
        does_not_apply("--venv installs nothing")
    installed = venv.versions()
    for name, wheel in smoke.wheels.items():
        version = parse_wheel_filename(wheel.path.name)[1]
        if installed.get(name) != version:
            pytest.fail(f"{name} {installed.get(name)} was installed, not {version}")


def test_uv_pip_check(venv: Venv, smoke: SmokeRequest, findings: Findings) -> None:
    broken = venv.broken_requirements()
    if broken and smoke.existing:  # developers override requirements on purpose
        findings.warnings.append(" ".join(broken.split()))
    elif broken:
        pytest.fail(broken)
