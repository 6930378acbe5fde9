"""The wheels install together in a fresh venv."""

from importlib.metadata import distributions

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv


def _installed(venv: Venv) -> dict[str, Version]:
    return {canonicalize_name(d.name): Version(d.version) for d in distributions(path=[str(venv.site_packages)])}


def test_these_very_wheels_install(venv: Venv, smoke: SmokeRequest) -> None:
    installed = _installed(venv)
    for name, wheel in smoke.wheels.items():
        version = parse_wheel_filename(wheel.path.name)[1]
        assert installed.get(name) == version, f"{name} {installed.get(name)} was installed, not {version}"


def test_uv_pip_check(venv: Venv) -> None:
    venv.check_requirements()
    installed = _installed(venv)
    torch, vision = installed.get("torch"), installed.get("torchvision")
    # The metadata allows this pair, and its operators then fail to register.
    assert not (torch and vision) or torch.local == vision.local, (
        f"torch {torch} and torchvision {vision} are of different builds; take both from one index"
    )
