"""What whoever takes the wheels must have, and the command that serves a model."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import Error
from tt_wheels.hardware import NextSteps
from tt_wheels.records import Evidence
from tt_wheels.system.redact import redact
from tt_wheels.tenstorrent.environment import Settings
from tt_wheels.tenstorrent.meshes import name_for_plugin
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL
from tt_wheels.tenstorrent.serving.defaults import BLOCK_SIZE, MAX_SEQUENCES, SERVING_SET

_HOST_NEEDS = [
    "A Tenstorrent card, and its driver, tt-kmd 2.0 or later: https://github.com/tenstorrent/tt-kmd",
    "An IOMMU, or else a 1 GB hugepage for each PCI device, mounted at /dev/hugepages-1G",
]
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_EXAMPLE = (
    "To serve a small model on one P150, at http://127.0.0.1:8000. For another card, change MESH_DEVICE. "
    "This model is for one chip: a mesh's columns must divide a model's attention heads and KV heads."
)


def _command(mesh: str, model: str, arguments: Sequence[str] = ()) -> str:
    variables = f"MESH_DEVICE={shlex.quote(name_for_plugin(mesh))} HF_MODEL={shlex.quote(model)}"
    options = [f"--block-size={BLOCK_SIZE}", f"--max-num-seqs={MAX_SEQUENCES}", *arguments, "--host=127.0.0.1"]
    return f"{variables} \\\n    {shlex.join(['vllm', 'serve', model])} \\\n    {shlex.join(options)}"


def recorded_arguments(settings: Settings) -> str:
    """Evidence gets published, so arguments that may hold a secret are not recorded."""
    text = shlex.join(settings.serve_arguments)
    if re.search(r"--(api[-_]k|hf[-_]t)", text):
        return "(withheld)"
    return text


def recorded_variables(settings: Settings) -> str:
    """Return the server's variables as the evidence holds them: a value that may be a secret is left out."""
    words = []
    for name, value in sorted(settings.serve_env.items()):
        if name in settings.private_variables or redact(value) != value:
            words.append(name)
        else:
            words.append(f"{name}={value}")
    return shlex.join(words)


def _proven_command(run: Evidence) -> str | None:
    """Return the command that this run served with, unless it needs something that only its own host has."""
    mesh = run.tested.get("mesh")
    model = run.tested.get("model", "")
    arguments = run.tested.get("serve arguments", "")
    if not mesh or not _HUB_NAME.fullmatch(model) or re.search(r"[/`\n]|\(withheld\)", arguments):
        return None
    with contextlib.suppress(Error, ValueError):  # evidence may have been edited
        return _command(mesh, model, shlex.split(arguments))
    return None


def for_set(wheels: Sequence[Path], served: Sequence[Evidence]) -> NextSteps:
    names = {canonicalize_name(wheel.name.partition("-")[0]) for wheel in wheels}
    if "ttnn" not in names:
        return NextSteps()
    missing = [name for name in SERVING_SET if name not in names]
    if missing:
        return NextSteps(_HOST_NEEDS, f"This set cannot serve a model by itself: it has no {', '.join(missing)}.")
    for run in reversed(served):
        command = _proven_command(run)
        if command:
            return NextSteps(_HOST_NEEDS, "To serve the model that was tested, at http://127.0.0.1:8000:", command)
    return NextSteps(_HOST_NEEDS, _EXAMPLE, _command("P150", DEFAULT_MODEL))
