"""Answer the engine's questions about Tenstorrent hosts."""

import contextlib
import os
import string
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.errors import Error
from tt_wheels.hardware import Hardware, NextSteps
from tt_wheels.records import Diagnosis, Evidence, LevelResult
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.files import sha256_of
from tt_wheels.system.private_digest import private_digest
from tt_wheels.system.python import Target
from tt_wheels.system.redact import hidden, note_secrets_in
from tt_wheels.tenstorrent import next_steps, sfpi
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import QUIET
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


class Tenstorrent(Hardware):
    check_folders = [_HERE / "checks"]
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

    def tested(self, options: SmokeOptions) -> dict[str, str]:
        tested = {"mesh": options.mesh, "model": hidden(options.model)}
        tested["serve arguments"] = next_steps.recorded_arguments(options)
        tested["serve variables"] = next_steps.recorded_variables(options)
        tested["adapter"] = options.adapter
        if options.simulator:
            tested["simulator"] = f"sha256 {sha256_of(options.simulator)}"
        if not options.url:
            tested["visible devices"] = os.environ.get("TT_VISIBLE_DEVICES")
        if not options.url and options.serve and not options.model:
            with contextlib.suppress(Error):  # then nothing was served, and the level says why
                tested["model"] = default_model(options.mesh)
        return {name: value for name, value in tested.items() if value}

    def outside_inputs(self, options: SmokeOptions) -> dict[str, str]:
        files = []
        if options.simulator:
            files.append(options.simulator)
        if options.model:
            files += description_files(Path(options.model))
        inputs = {str(file): sha256_of(file) for file in files}
        settings = options.model_dump(mode="json", exclude={"folder_identities"})
        note_secrets_in(settings)  # the checks are about to run, and may print them
        if options.private_variables or hidden(settings) != settings:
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


HARDWARE = Tenstorrent()
