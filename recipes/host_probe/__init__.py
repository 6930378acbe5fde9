"""What the engine asks about Tenstorrent hosts."""

import string
from collections.abc import Sequence
from pathlib import Path

from host_probe import sfpi
from host_probe.cards import Host
from tt_wheels.records import Diagnosis


def describe(root: Path = Path("/")) -> dict[str, object]:
    """For the evidence."""
    host = Host(root)
    return {
        "cards": host.each_card("tt_card_type"),
        "driver": host.driver,
        "firmware": host.each_card("tt_fw_bundle_ver"),
        "sfpi": sfpi.installed_version(root),
    }


def diagnose(wheels: Sequence[Path], root: Path) -> list[Diagnosis]:
    """For `doctor`, and to decide whether the device level can run."""
    if needed := sfpi.needed_by(wheels):
        lack = sfpi.lack(needed, root)
        found, mend = lack or needed.version, needed.install if lack else None
    else:
        have = sfpi.installed_version(root)
        found = f"{have or 'none'}; there is no ttnn wheel to compare it with"
        mend = None if have else "run `tt-wheels build ttnn`, which prints the download"
    return [*Host(root).diagnose(), Diagnosis(purpose="device", name="SFPI", found=found, mend=mend)]


def needs(wheels: Sequence[Path]) -> list[str]:
    """What a user must install beside the wheels."""
    needed = sfpi.needed_by(wheels)
    if not needed or needed.is_bundled:
        return []
    return [f"A card also needs SFPI {needed.version}, the kernel compiler: {needed.url}"]


def containerfile(wheels: Sequence[Path]) -> str | None:
    """An image that serves, if the set can."""
    needed = sfpi.needed_by(wheels)
    if not (needed and needed.sha256 and any(wheel.name.startswith("vllm-") for wheel in wheels)):
        return None
    template = string.Template(Path(__file__).with_name("Containerfile.in").read_text())
    return template.safe_substitute(sfpi_url=needed.url, sfpi_sha256=needed.sha256)
