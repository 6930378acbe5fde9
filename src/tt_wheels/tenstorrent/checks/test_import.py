"""ttnn computes on the host, and vLLM loads the plugin as a server would."""

import math
from collections.abc import Mapping
from typing import Any

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Started, does_not_apply
from tt_wheels.smoke.request import Findings, SmokeRequest
from tt_wheels.tenstorrent import plugin_probe
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.plugin_probe import NEEDS, WORKER_MODULES

needs_the_plugin = pytest.mark.needs(*NEEDS)


@pytest.fixture(scope="session")
def plugin(venv: Venv, started: Started) -> Any:
    return started(plugin_probe.load, venv).result()


@pytest.mark.needs("ttnn")
def test_ttnn_computes_a_value(venv: Venv) -> None:
    answer = venv.probe(PROBES / "host_tensor.py", value=math.pi)
    if answer != [3.140625]:
        pytest.fail(f"pi as bfloat16 read back as {answer}, not 3.140625")


@needs_the_plugin
def test_vllm_chooses_TTPlatform(plugin: Mapping[str, Any]) -> None:
    if plugin["platform"] != "TTPlatform":
        cause = plugin["plugins"].get("tt", "is missing")
        pytest.fail(
            f"vLLM chose {plugin['platform']}, not TTPlatform: the entry point `tt` of vllm.platform_plugins {cause}"
        )


@needs_the_plugin
def test_the_worker_imports(plugin: Mapping[str, Any], smoke: SmokeRequest) -> None:
    if not plugin["modules"]:
        does_not_apply(f"the plugin has no {WORKER_MODULES[0]}")
    for module, error in plugin["modules"].items():
        if not error:
            continue
        if "No module named 'models'" in error and "tt-metal-models" not in smoke.wheels:
            does_not_apply(f"{module} needs tt-metal-models in the set")
        pytest.fail(f"{module} does not import: {error}")


@needs_the_plugin
@pytest.mark.needs("tt-metal-models")
def test_architectures_are_tried(plugin: Mapping[str, Any], findings: Findings) -> None:
    working = []
    for name, error in sorted(plugin["architectures"].items()):
        if error:
            findings.warnings.append(f"the architecture {name} does not import: {error}")
        else:
            working.append(name)
    if plugin["registry_error"]:
        findings.warnings.append(f"vLLM's registry cannot be read: {plugin['registry_error']}")
    elif not working:
        findings.warnings.append("no architecture that the plugin registers from models.* imports")
    else:
        findings.notes.append(f"Architectures that import: {', '.join(working)}.")
