"""Cards, their driver and their memory, as /sys, /dev and /proc show them. Nothing here opens a card."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.records import Diagnosis

VENDOR = "0x1e52"
ARCHITECTURES = {"0xb140": "Blackhole", "0x401e": "Wormhole"}
_INSTALL_DRIVER = "git clone https://github.com/tenstorrent/tt-kmd && sudo dkms install ./tt-kmd"


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # absent, or a hung card that does not answer
        return ""


def _row(name: str, found: str, mend: str | None = None) -> Diagnosis:
    return Diagnosis(purpose="device", name=name, found=found, mend=mend)


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")

    @property
    def pci_devices(self) -> list[Path]:
        return [p for p in sorted(self.root.glob("sys/bus/pci/devices/*")) if _text(p / "vendor") == VENDOR]

    @property
    def nodes(self) -> list[Path]:
        return sorted(self.root.glob("dev/tenstorrent/[0-9]*"))

    @property
    def driver(self) -> str | None:
        return _text(self.root / "sys/module/tenstorrent/version") or None

    def each_card(self, attribute: str) -> list[str]:
        return [_text(card / attribute) or "unknown" for card in sorted(self.root.glob("sys/class/tenstorrent/*"))]

    def users(self, visible: str = "") -> list[str]:
        """The processes that hold a card open, of all cards or of those that TT_VISIBLE_DEVICES lists."""
        numbers = visible.split(",") if re.fullmatch(r"[\d,]+", visible) else [node.name for node in self.nodes]
        return sorted({pid for n in numbers for pid in _text(self.root / f"proc/driver/tenstorrent/{n}/pids").split()})

    def diagnose(self) -> Iterator[Diagnosis]:
        if not (self.pci_devices or self.nodes):
            yield _row("card", "no card", "carry the wheelhouse to a host with one; `lspci -d 1e52:` lists them")
            return
        chips = [ARCHITECTURES.get(_text(device / "device"), "unknown chip") for device in self.pci_devices]
        yield _row("card", ", ".join(self.each_card("tt_card_type") or chips or ["unknown"]))
        yield self._driver()
        if self.nodes:
            yield _row("firmware", ", ".join(self.each_card("tt_fw_bundle_ver")) or "unknown")
            if denied := [node.name for node in self.nodes if not os.access(node, os.R_OK | os.W_OK)]:
                yield _row(
                    "permissions",
                    f"cannot open /dev/tenstorrent/{denied[0]}",
                    "sudo chmod a+rw /dev/tenstorrent/[0-9]*",
                )
            else:
                yield _row("permissions", "read and write")
        yield self._memory()

    def _driver(self) -> Diagnosis:
        major = re.match(r"\d+", self.driver or "")
        if not self.driver:
            return _row(
                "driver",
                "tt-kmd is not loaded",
                f"sudo modprobe tenstorrent; if it is not installed: {_INSTALL_DRIVER}",
            )
        if major and int(major[0]) < 2:
            return _row("driver", f"tt-kmd {self.driver} is older than 2.0", _INSTALL_DRIVER)
        if not self.nodes:
            return _row(
                "driver",
                "there is no /dev/tenstorrent",
                "in a container, add --device /dev/tenstorrent; else see `sudo dmesg`",
            )
        return _row("driver", f"tt-kmd {self.driver}")

    def _memory(self) -> Diagnosis:
        # An IOMMU that passes addresses through has the type "identity", and is of no help.
        types = [_text(device / "iommu_group/type") for device in self.pci_devices]
        if types and all(kind.startswith("DMA") for kind in types):
            return _row("memory", "IOMMU")
        counter = "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"
        pages, wanted = int(_text(self.root / counter) or 0), max(len(self.pci_devices), len(self.nodes))
        if pages >= wanted and (self.root / "dev/hugepages-1G").is_dir():
            return _row("memory", f"{pages} hugepages of 1 GB")
        mount = "sudo mount --mkdir -t hugetlbfs -o pagesize=1G,mode=0777 none /dev/hugepages-1G"
        found = f"no IOMMU, and not {wanted} hugepages of 1 GB at /dev/hugepages-1G"
        return _row("memory", found, f"echo {wanted} | sudo tee /{counter} && {mount}")
