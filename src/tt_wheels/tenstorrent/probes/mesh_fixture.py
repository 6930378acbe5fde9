"""Call the demos' `device_params` fixture, and tell what mesh and fabric it asks for."""

import importlib
import inspect
import sys
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any


def _call(fixture: Any) -> dict[str, object]:
    variables = {}

    def watch(frame: FrameType, event: str, _: object) -> None:
        # The mesh is a local variable that the fixture does not return.
        if event == "return" and frame.f_code is fixture.__code__:
            variables.update(frame.f_locals)

    arguments: dict[str, object] = dict.fromkeys(inspect.signature(fixture).parameters)
    arguments["request"] = SimpleNamespace(param={"fabric_config": True}, made_up_by_a_probe=True)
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
            answers[module] = _call(inspect.unwrap(conftest.device_params))
    return answers
