"""Call the demos' `device_params` fixture, and tell what mesh and fabric it asks for."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

_TEST = """
import pytest

requests = []

@pytest.fixture
def device_params(request):
    requests.append(request)

@pytest.mark.parametrize("device_params", [{"fabric_config": True}], indirect=True)
def test_demo(device_params): ...
"""


def _request_of_a_demo() -> object:
    """Let pytest make the request, since a fixture may read any part of it."""
    import pytest

    Path("demo_for_fabric.py").write_text(_TEST)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    pytest.main(["demo_for_fabric.py", "--noconftest", f"--config-file={os.devnull}", "-p", "no:cacheprovider"])
    return sys.modules["demo_for_fabric"].requests[-1]


def _call(fixture: Any, request: object) -> dict[str, object]:
    variables = {}

    def watch(frame: FrameType, event: str, _: object) -> None:
        # The mesh is a local variable that the fixture does not return.
        if event == "return" and frame.f_code is fixture.__code__:
            variables.update(frame.f_locals)

    arguments: dict[str, object] = dict.fromkeys(inspect.signature(fixture).parameters)
    arguments["request"] = request
    sys.setprofile(watch)
    params = fixture(**arguments)
    sys.setprofile(None)

    fabric = None
    if params.get("fabric_config") and "DISABLED" not in str(params["fabric_config"]):
        fabric = str(params["fabric_config"])
    return {"mesh": variables.get("mesh_device"), "fabric": fabric}


def main(step: Callable[[str], None], modules: list[str]) -> dict[str, object]:
    answers: dict[str, object] = {}
    for module in modules:
        step(f"import {module}")
        conftest = importlib.import_module(module)
        if hasattr(conftest, "device_params"):
            step("call the fixture")
            answers[module] = _call(inspect.unwrap(conftest.device_params), _request_of_a_demo())
    return answers
