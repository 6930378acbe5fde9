"""The installed packages fit each other in ways that a resolver cannot see."""

import pytest

from tt_wheels.smoke.environment.venv import Venv

pytestmark = pytest.mark.usefixtures("started")


def test_torch_and_torchvision_are_of_one_build(venv: Venv) -> None:
    installed = venv.versions()
    torch = installed.get("torch")
    vision = installed.get("torchvision")
    # The metadata allows such a pair, and its operators then fail to register.
    if torch and vision and torch.local != vision.local:
        pytest.fail(f"torch {torch} and torchvision {vision} are of different builds; take both from one index")
