"""Call the demos' `device_params` fixture, and tell what mesh and fabric it asks for."""

import importlib
import inspect
import sys
from collections.abc import Callable
from types import FrameType, SimpleNamespace


def main(step: Callable[[str], None]) -> dict[str, object]:
    step("import the conftest")
    fixture = inspect.unwrap(importlib.import_module("models.tt_transformers.conftest").device_params)
    request = SimpleNamespace(param={"fabric_config": True})
    seen = {}

    def watch(frame: FrameType, event: str, _: object) -> None:
        # The mesh is a local variable that the fixture does not return.
        if event == "return" and frame.f_code is fixture.__code__:
            seen.update(frame.f_locals)

    step("call the fixture")
    sys.setprofile(watch)
    params = fixture(**{name: request if name == "request" else None for name in inspect.signature(fixture).parameters})
    sys.setprofile(None)
    fabric = params.get("fabric_config")
    return {
        "mesh": seen.get("mesh_device"),
        "fabric": str(fabric) if fabric and "DISABLED" not in str(fabric) else None,
    }
