"""Have vLLM load the plugin as a server would."""

from typing import Any

from tt_wheels.smoke.contents import modules_matching
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.tenstorrent.environment import PROBES

NEEDS = ("vllm", "vllm-tt-plugin", "ttnn")
# Choosing the platform imports neither, and they are the first to break on another vLLM.
WORKER_MODULES = ("vllm_tt_plugin.worker", "vllm_tt_plugin.model_runner")
_LOADING = "load the architecture "


def load(venv: Venv) -> dict[str, Any]:
    """Import in a server's order, in a process of its own: an import cycle may break in only that order."""
    wheels = venv.request.wheels
    modules = []
    for module in WORKER_MODULES:
        modules += modules_matching(wheels["vllm-tt-plugin"].path, module)
    crashed: dict[str, str] = {}
    while True:
        try:
            answer: dict[str, Any] = venv.probe(
                PROBES / "vllm_plugin.py",
                modules=modules,
                try_architectures="tt-metal-models" in wheels,
                passed_over=list(crashed),
            )
        except ProbeFailed as error:
            if not error.probe_step.startswith(_LOADING):
                raise
            # One architecture that takes the process down must not hide the others.
            crashed[error.probe_step.removeprefix(_LOADING)] = f"its process {error.ending}"
        else:
            answer["architectures"].update(crashed)
            return answer
