"""What the engine asks about Tenstorrent hosts."""

import string
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.hardware import Hardware
from tt_wheels.records import Diagnosis
from tt_wheels.tenstorrent import sfpi
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import QUIET

_HERE = Path(__file__).parent


class Tenstorrent:
    checks = _HERE / "checks"
    probe_env = QUIET

    def describe(self, root: Path = Path("/")) -> dict[str, object]:
        host = Host(root)
        return {
            "cards": host.each_card("tt_card_type"),
            "driver": host.driver(),
            "firmware": host.each_card("tt_fw_bundle_ver"),
            "sfpi": sfpi.installed_version(root),
        }

    def diagnose(self, wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
        return [*Host(root).diagnose(), sfpi.diagnose(wheels, root)]

    def needs(self, wheels: Sequence[Path]) -> list[str]:
        needed = sfpi.needed_by(wheels)
        if not needed or needed.is_bundled:
            return []
        return [f"A card also needs SFPI {needed.version}, the kernel compiler: {needed.url}"]

    def containerfile(self, wheels: Sequence[Path]) -> str | None:
        needed = sfpi.needed_by(wheels)
        has_vllm = any(wheel.name.startswith("vllm-") for wheel in wheels)
        if not needed or not needed.sha256 or not has_vllm:
            return None
        template = string.Template((_HERE / "Containerfile.in").read_text())
        return template.safe_substitute(sfpi_url=needed.url, sfpi_sha256=needed.sha256)


HARDWARE: Hardware = Tenstorrent()
