"""Tell whoever takes the wheels what the host needs, the command that serves a model, and how far that was tested."""

import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import Error
from tt_wheels.hardware import NextSteps
from tt_wheels.levels import Level
from tt_wheels.recipe.model import SITE_PACKAGES
from tt_wheels.records import Evidence
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.private_digest import private_digest
from tt_wheels.system.redact import MASK, hidden
from tt_wheels.tenstorrent.meshes import name_for_plugin
from tt_wheels.tenstorrent.serving.arguments import with_adapter
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL
from tt_wheels.tenstorrent.serving.defaults import BLOCK_SIZE, MAX_SEQUENCES, SERVING_SET
from tt_wheels.wheelhouse import verdict

_HOST_NEEDS = [
    "A Tenstorrent card, and its driver, tt-kmd 2.0 or later: https://github.com/tenstorrent/tt-kmd",
    "An IOMMU, or else a 1 GB hugepage for each PCI device, mounted at /dev/hugepages-1G",
]
_EXAMPLE = (
    "To serve a small model on one P150, at http://127.0.0.1:8000. For another card, change MESH_DEVICE. "
    "This model is for one chip: a mesh's columns must divide a model's attention heads and KV heads."
)
_HOW_FAR: dict[Level, str] = {
    "serve": "It was served in this way on a card.",
    "simulator": (
        "No card has served it. A cut-down copy with random weights gave the CPU's answers on the simulator."
    ),
    "rehearsal": (
        "No card has served it. A cut-down copy with random weights passed the rehearsal, on a mock, "
        "which says nothing of its answers."
    ),
}
_NOT_TESTED = "It has not been tested with these wheels."
_DESCRIBE_THE_SERVER = ("model", "mesh", "serve arguments", "serve variables", "adapter")
_WITHHELD = "(withheld)"  # stored evidence may have this in place of all arguments
_FIND_SITE_PACKAGES = """SITE_PACKAGES=$(python -c 'import site; print(site.getsitepackages()[0])')"""
_LOCAL_PATH = re.compile(r"^((?:[\w.-]+=)?)/(?:[^/]+/)*([^/]+)/?$")


def _recorded(shown: Sequence[str], typed: Sequence[str]) -> str:
    """Join the words. If any is hidden, a digest follows as a comment, so that runs with other values differ."""
    if shown == typed:
        return shlex.join(shown)
    return f"{shlex.join(shown)} #{private_digest(typed)[:16]}"


def recorded_arguments(settings: SmokeOptions) -> str:
    """Return the server's arguments as the evidence holds them."""
    return _recorded(hidden(settings.serve_args), settings.serve_args)


def recorded_variables(settings: SmokeOptions) -> str:
    """Return the server's variables as the evidence holds them: a value that may be a secret is left out."""
    typed = []
    shown = []
    for name, value in sorted(settings.serve_env.items()):
        typed.append(f"{name}={value}")
        if name in settings.private_variables or hidden(value, name) != value:
            shown.append(name)
        else:
            shown.append(f"{name}={value}")
    return _recorded(shown, typed)


def _portable(word: str) -> str:
    """Return the word with a path of the host that tested it, such as /home/me/model, shortened to ./model."""
    return _LOCAL_PATH.sub(r"\1./\2", word)


def _quoted(word: str) -> str:
    parts = [shlex.quote(part) if part else "" for part in _portable(word).split(SITE_PACKAGES)]
    return '"$SITE_PACKAGES"'.join(parts) or "''"


def _assignment(recorded: str) -> str:
    name, has_value, value = recorded.partition("=")
    if not name.isidentifier():
        raise ValueError(name)
    if not has_value:
        return f'{name}="${name}"'
    return f"{name}={_quoted(value)}"


def _command(mesh: str, model: str, arguments: Sequence[str] = (), variables: Sequence[str] = ()) -> str:
    model = _portable(model)
    recorded = [*variables, f"MESH_DEVICE={name_for_plugin(mesh)}", f"HF_MODEL={model}"]
    options = [f"--block-size={BLOCK_SIZE}", f"--max-num-seqs={MAX_SEQUENCES}"]
    options += [*arguments, "--host=127.0.0.1"]
    lines = [
        " ".join(map(_assignment, recorded)),
        shlex.join(["vllm", "serve", model]),
        " ".join(map(_quoted, options)),
    ]
    command = " \\\n    ".join(lines)
    if any(SITE_PACKAGES in word for word in [*arguments, *variables]):
        return f"{_FIND_SITE_PACKAGES}\n{command}"
    return command


def _levels_that_served_the_model(run: Evidence) -> list[Level]:
    passed = verdict.passed_levels(verdict.of_run(run))
    if "architecture" in run.tested:
        return passed
    return [level for level in passed if level == "serve"]  # the other levels served a Llama of our own


def _how_far(tested: Mapping[str, str], runs: Sequence[Evidence]) -> str:
    passed = []
    for run in runs:
        if all(run.tested.get(key) == tested.get(key) for key in _DESCRIBE_THE_SERVER):
            passed += _levels_that_served_the_model(run)
    for level, sentence in _HOW_FAR.items():
        if level in passed:
            return sentence
    return _NOT_TESTED


def _architecture(model: str, runs: Sequence[Evidence]) -> str | None:
    for run in reversed(runs):
        if run.tested.get("model") == model and "architecture" in run.tested:
            return run.tested["architecture"]
    return None


def _for_model(tested: Mapping[str, str], runs: Sequence[Evidence]) -> NextSteps:
    model = tested["model"]
    variables = shlex.split(tested.get("serve variables", ""), comments=True)
    arguments = shlex.split(tested.get("serve arguments", ""), comments=True)
    sentences = [_how_far(tested, runs)]
    if "mesh" not in tested:
        sentences.append("For another card than a P150, change MESH_DEVICE.")
    if arguments == [_WITHHELD]:
        arguments = []
        sentences.append("Add its arguments, which are not recorded because one of them is a key.")
    elif shlex.join(arguments) != tested.get("serve arguments", ""):
        sentences.append(f"Its secrets are not recorded: put in your own for {MASK}, and the login of any URL.")
    private = [name for name in variables if "=" not in name]
    if private:
        sentences.append(f"Set {', '.join(private)} first: a value that may be a secret is not recorded.")
    if any(_portable(word) != word for word in [model, *arguments, *variables]):
        sentences.append("A path that starts with ./ stands for your own copy.")
    architecture = _architecture(model, runs)
    if "adapter" in tested and not architecture:
        sentences.append("Replace ARCHITECTURE with the name in the model's config.json.")
    arguments = with_adapter(arguments, architecture or "ARCHITECTURE", tested.get("adapter"))
    remark = " ".join([f"To serve {_portable(model)}, at http://127.0.0.1:8000.", *sentences])
    return NextSteps(_HOST_NEEDS, remark, _command(tested.get("mesh", "P150"), model, arguments, variables))


def _is_for_a_chosen_model(run: Evidence) -> bool:
    """Tell whether the user named the run's model, or it was served. `--serve` alone records a default model."""
    model = run.tested.get("model")
    if not model or re.search(r"[`\n]", "".join(run.tested.values())):  # these would end a block of Markdown
        return False
    return model != DEFAULT_MODEL or "adapter" in run.tested or bool(_levels_that_served_the_model(run))


def for_set(wheels: Sequence[Path], runs: Sequence[Evidence]) -> NextSteps:
    names = {canonicalize_name(wheel.name.partition("-")[0]) for wheel in wheels}
    if "ttnn" not in names:
        return NextSteps()
    missing = [name for name in SERVING_SET if name not in names]
    if missing:
        return NextSteps(_HOST_NEEDS, f"This set cannot serve a model by itself: it has no {', '.join(missing)}.")
    for run in filter(_is_for_a_chosen_model, reversed(runs)):
        with contextlib.suppress(Error, ValueError):  # the mesh may be unknown, or the evidence edited
            return _for_model(run.tested, runs)
    return NextSteps(_HOST_NEEDS, _EXAMPLE, _command("P150", DEFAULT_MODEL))
