"""Have vLLM load the plugin as a server would."""

from collections.abc import Iterable
from typing import Any

from tt_wheels.smoke.contents import modules_matching
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.forked import Probe
from tt_wheels.tenstorrent.environment import PROBES

NAME = "plugin"
NEEDS = ("vllm", "vllm-tt-plugin", "ttnn")
# Choosing the platform imports neither, and they are the first to break on another vLLM.
WORKER_MODULES = ("vllm_tt_plugin.worker", "vllm_tt_plugin.model_runner")
_LOADING = "load the architecture "


def probe(venv: Venv, passed_over: Iterable[str] = ()) -> Probe:
    wheels = venv.request.wheels
    modules = []
    for module in WORKER_MODULES:
        modules += modules_matching(wheels["vllm-tt-plugin"].path, module)
    arguments = {"modules": modules, "try_architectures": "tt-metal-models" in wheels, "passed_over": list(passed_over)}
    return Probe(PROBES / "vllm_plugin.py", arguments=arguments)


def is_sound(answer: dict[str, Any]) -> bool:
    """Tell whether the plugin loaded. An architecture that does not import is only a warning."""
    return answer["platform"] == "TTPlatform" and not any(answer["modules"].values())


def load_alone(venv: Venv) -> dict[str, Any]:
    crashed: dict[str, str] = {}
    while True:
        try:
            answer: dict[str, Any] = probe(venv, crashed).run_alone(venv)
        except ProbeFailed as error:
            if not error.probe_step.startswith(_LOADING):
                raise
            # One architecture that takes the process down must not hide the others.
            crashed[error.probe_step.removeprefix(_LOADING)] = f"its process {error.ending}"
        else:
            answer["architectures"].update(crashed)
            return answer
