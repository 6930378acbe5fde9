"""Answer the engine's questions about Tenstorrent hosts."""

import contextlib
import os
import string
from collections.abc import Mapping, Sequence
from pathlib import Path

from tt_wheels.errors import Error
from tt_wheels.hardware import Hardware, NextSteps
from tt_wheels.levels import Level
from tt_wheels.records import Diagnosis, Evidence, LevelResult
from tt_wheels.system.files import sha256_of
from tt_wheels.system.private_digest import private_digest
from tt_wheels.system.python import Target
from tt_wheels.system.redact import hidden, note_secrets_in
from tt_wheels.tenstorrent import next_steps, sfpi
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import QUIET, Settings
from tt_wheels.tenstorrent.serving.defaults import default_model, description_files

_HERE = Path(__file__).parent
_UBUNTU_WITH_PYTHON = {"3.10": "22.04", "3.12": "24.04"}
_INSTALL_SFPI = r"""
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl \
    && curl --fail --location --output /tmp/sfpi.deb {url} \
    && echo "{sha256}  /tmp/sfpi.deb" | sha256sum --check \
    && apt-get install -y --no-install-recommends /tmp/sfpi.deb \
    && rm -rf /tmp/sfpi.deb /var/lib/apt/lists/*
"""


class Tenstorrent:
    check_folders = [_HERE / "checks"]
    level_to_publish: Level = "device"
    what_a_pass_shows: dict[Level, str] = {
        "mock": "On mock clusters, ttnn finds its devices and its kernels' sources. No kernel runs.",
        "rehearsal": "The wheels serve a request together on a mock. That shows nothing of answers or speed.",
        "simulator": "Real kernels compute on Tenstorrent's simulator, which is not a card and shows nothing of speed.",
        "device": "Each tested chip of a real card computes add and matmul as the CPU does.",
        "serve": "vllm serve runs a real model on a card, and answers a simple question correctly.",
    }
    probe_env = QUIET

    def describe(self, root: Path = Path("/")) -> dict[str, object]:
        host = Host(root)
        return {
            "cards": host.each_card("tt_card_type"),
            "driver": host.driver(),
            "firmware": host.each_card("tt_fw_bundle_ver"),
            "sfpi": sfpi.installed_version(root),
        }

    def is_present(self) -> bool:
        return bool(Host().pci_devices() or Host().nodes())

    def tested(self, settings: Mapping[str, object], *, own_server: bool) -> dict[str, str]:
        chosen = Settings.model_validate(settings)
        tested = {"mesh": chosen.mesh, "model": hidden(chosen.model)}
        tested["serve arguments"] = next_steps.recorded_arguments(chosen)
        tested["serve variables"] = next_steps.recorded_variables(chosen)
        tested["adapter"] = chosen.adapter
        if chosen.simulator:
            tested["simulator"] = f"sha256 {sha256_of(chosen.simulator)}"
        if own_server:
            tested["visible devices"] = os.environ.get("TT_VISIBLE_DEVICES")
        if own_server and chosen.serve and not chosen.model:
            with contextlib.suppress(Error):  # then nothing was served, and the level says why
                tested["model"] = default_model(chosen.mesh)
        return {name: value for name, value in tested.items() if value}

    def outside_inputs(self, settings: Mapping[str, object]) -> dict[str, str]:
        chosen = Settings.model_validate(settings)
        files = []
        if chosen.simulator:
            files.append(chosen.simulator)
        if chosen.model:
            files += description_files(Path(chosen.model))
        inputs = {str(file): sha256_of(file) for file in files}
        note_secrets_in(settings)  # the checks are about to run, and may print them
        if chosen.private_variables or hidden(settings) != settings:
            # The evidence has a digest of these inputs and the settings. With this in it, nobody can try out secrets.
            inputs["hidden settings"] = private_digest(settings)
        return inputs

    def diagnose(self, wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
        return [*Host(root).diagnose(), sfpi.diagnose(wheels, root)]

    def needs(self, wheels: Sequence[Path]) -> list[str]:
        needed = sfpi.needed_by(wheels)
        if not needed or needed.is_bundled:
            return []
        return [f"A card also needs SFPI {needed.version}, the kernel compiler: {needed.url}"]

    def next_steps(self, wheels: Sequence[Path], runs: Sequence[Evidence]) -> NextSteps:
        return next_steps.for_set(wheels, runs)

    def caveat(self, levels: Sequence[LevelResult]) -> str | None:
        passed = [result.level for result in levels if result.status == "passed"]
        if "device" in passed:
            return None
        if "simulator" in passed:
            return "No card has run these wheels. The simulator that they passed on is not a card, and shows no speed."
        return "No card has run these wheels. A mock is not a card."

    def containerfile(self, wheels: Sequence[Path], target: Target) -> str | None:
        needed = sfpi.needed_by(wheels)
        has_vllm = any(wheel.name.startswith("vllm-") for wheel in wheels)
        if not needed or not has_vllm or target.python not in _UBUNTU_WITH_PYTHON:
            return None
        install_sfpi = ""
        if not needed.is_bundled:
            if not needed.sha256:
                return None
            install_sfpi = _INSTALL_SFPI.format(url=needed.url, sha256=needed.sha256)
        template = string.Template((_HERE / "Containerfile.in").read_text())
        return template.safe_substitute(
            ubuntu=_UBUNTU_WITH_PYTHON[target.python],
            python=target.python,
            install_sfpi=install_sfpi,
        )


HARDWARE: Hardware = Tenstorrent()
