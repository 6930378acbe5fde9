"""Read the cards, their driver and their memory from /sys, /dev and /proc. Nothing here opens a card."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.records import Diagnosis

VENDOR = "0x1e52"
ARCHITECTURES = {"0xb140": "Blackhole", "0x401e": "Wormhole"}
_MONITOR = re.compile(r"tt[-_](smi|top|toplike|telemetry)(?![a-z])|nvtop$")
_INSTALL_DRIVER = "git clone https://github.com/tenstorrent/tt-kmd && sudo dkms install ./tt-kmd"
_HUGEPAGE_COUNT = "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"
MOUNT_HUGEPAGES = (
    "sudo mkdir -p /dev/hugepages-1G && sudo mount -t hugetlbfs -o pagesize=1G,mode=0777 nodev /dev/hugepages-1G"
)
# ttnn's driver library passes over a mount from any other source, such as `none`.
_HUGEPAGE_MOUNT = re.compile(r"(?m)^(nodev|hugetlbfs) /dev/hugepages-1G hugetlbfs \S*pagesize=(1G|1024M)\b")
FLASH_FIRMWARE = "Update it with tt-flash, from https://github.com/tenstorrent/tt-firmware"
_OLDEST_FIRMWARE = {"Blackhole": "18.5", "Wormhole": "18.3"}
_ADVISED_ON_BLACKHOLE = {"tt-kmd": "2.8", "firmware": "19.8.1"}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # absent, or a hung card that does not answer
        return ""


def _is_older(version: str, other: str) -> bool:
    """Tell whether a driver's or a firmware's version is known to be older than another."""
    numbers = [int(number) for number in re.findall(r"\d+", version)]
    if numbers[:1] == [80]:  # firmware was numbered 80.X.Y before it was numbered X.Y
        del numbers[0]
    return bool(numbers) and numbers < [int(number) for number in other.split(".")]


def _row(name: str, found: str, fix: str | None = None) -> Diagnosis:
    return Diagnosis(purpose="device", name=name, found=found, mend=fix)


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")

    def pci_devices(self) -> list[Path]:
        devices = sorted(self.root.glob("sys/bus/pci/devices/*"))
        return [device for device in devices if _text(device / "vendor") == VENDOR]

    def nodes(self) -> list[Path]:
        return sorted(self.root.glob("dev/tenstorrent/[0-9]*"))

    def architectures(self) -> set[str]:
        names = [ARCHITECTURES.get(_text(device / "device")) for device in self.pci_devices()]
        return set(filter(None, names))

    def driver(self) -> str | None:
        return _text(self.root / "sys/module/tenstorrent/version") or None

    def each_card(self, attribute: str) -> list[str]:
        values = []
        for card in sorted(self.root.glob("sys/class/tenstorrent/*")):
            values.append(_text(card / attribute) or "unknown")
        return values

    def _in_sys(self, node: Path) -> Path:
        return self.root / f"sys/class/tenstorrent/tenstorrent!{node.name}"

    def _address(self, node: Path) -> str:
        return (self._in_sys(node) / "device").resolve().name

    def chosen_nodes(self, visible: str) -> list[Path]:
        """Return the device files that TT_VISIBLE_DEVICES lists, by PCI address or by position among the addresses."""
        nodes = sorted(self.nodes(), key=lambda node: (self._address(node), int(node.name)))
        if not visible:
            return nodes
        chosen = []
        for word in visible.replace(",", " ").split():
            for place, node in enumerate(nodes):
                if word == str(place) or (not word.isdigit() and word in self._address(node)):
                    chosen.append(node)
        return chosen

    def kind_of(self, node: Path) -> str:
        return _text(self._in_sys(node) / "tt_card_type")

    def _program(self, pid: str) -> str:
        """Return the name of a process, or of the script that it runs. Other arguments may hold secrets."""
        words = _text(self.root / f"proc/{pid}/cmdline").split("\0")
        name = Path(words[0]).name
        if name.startswith("python") and "-c" not in words:
            for word in words[1:]:
                if word and not word.startswith("-"):
                    return Path(word).name
        return name

    def users(self, visible: str = "") -> list[str]:
        """Return the processes that hold a chosen card open. Monitors share a card with any job, and are left out."""
        pids = set()
        for node in self.chosen_nodes(visible):
            pids.update(_text(self.root / f"proc/driver/tenstorrent/{node.name}/pids").split())
        users = []
        for pid in sorted(pids):
            program = self._program(pid)
            if not _MONITOR.match(program):
                users.append(f"{pid} ({program or 'not visible from here'})")
        return users

    def diagnose(self) -> list[Diagnosis]:
        if not self.pci_devices() and not self.nodes():
            fix = "carry the wheelhouse to a host with one; `lspci -d 1e52:` lists them"
            return [_row("card", "no card", fix)]
        rows = [self._cards(), self._driver()]
        if self.nodes():
            rows.append(self._firmware())
            rows.append(self._permissions())
        rows.append(self._memory())
        return rows

    def _firmware_of_cards(self) -> list[tuple[str, str]]:
        """Return the kind of chip and the firmware of each card that TT_VISIBLE_DEVICES leaves visible."""
        found = []
        for node in self.chosen_nodes(os.environ.get("TT_VISIBLE_DEVICES", "")):
            architecture = ARCHITECTURES.get(_text(self._in_sys(node) / "device/device"))
            if not architecture and len(self.architectures()) == 1:
                (architecture,) = self.architectures()
            if architecture:
                found.append((architecture, _text(self._in_sys(node) / "tt_fw_bundle_ver")))
        return found

    def older_than_advised(self) -> list[str]:
        """Name the driver and firmware that ttnn accepts, but that are older than tt-metal asks for."""
        present = []
        for architecture, firmware in self._firmware_of_cards():
            if architecture == "Blackhole":
                present += [("tt-kmd", self.driver() or ""), ("firmware", firmware)]
        lines = []
        for name, version in dict.fromkeys(present):
            advised = _ADVISED_ON_BLACKHOLE[name]
            if _is_older(version, advised):
                lines.append(f"tt-metal asks for {name} {advised} on Blackhole, and this host has {version}")
        return lines

    def _firmware(self) -> Diagnosis:
        for architecture, version in self._firmware_of_cards():
            oldest = _OLDEST_FIRMWARE[architecture]
            if _is_older(version, oldest):
                found = f"firmware {version} is older than {oldest}, which ttnn needs on {architecture}"
                return _row("firmware", found, FLASH_FIRMWARE)
        versions = ", ".join(self.each_card("tt_fw_bundle_ver")) or "unknown"
        return _row("firmware", "; ".join([versions, *self.older_than_advised()]))

    def _cards(self) -> Diagnosis:
        kinds = self.each_card("tt_card_type")
        if not kinds:
            for device in self.pci_devices():
                kinds.append(ARCHITECTURES.get(_text(device / "device"), "unknown chip"))
        return _row("card", ", ".join(kinds) or "unknown")

    def _driver(self) -> Diagnosis:
        version = self.driver()
        if not version:
            fix = f"sudo modprobe tenstorrent; if it is not installed: {_INSTALL_DRIVER}"
            return _row("driver", "tt-kmd is not loaded", fix)
        if _is_older(version, "2"):
            return _row("driver", f"tt-kmd {version} is older than 2.0", _INSTALL_DRIVER)
        if not self.nodes():
            fix = "in a container, add --device /dev/tenstorrent; else see `sudo dmesg`"
            return _row("driver", "there is no /dev/tenstorrent", fix)
        return _row("driver", f"tt-kmd {version}")

    def _permissions(self) -> Diagnosis:
        for node in self.nodes():
            if not os.access(node, os.R_OK | os.W_OK):
                fix = "sudo chmod a+rw /dev/tenstorrent/[0-9]*"
                return _row("permissions", f"cannot open /dev/tenstorrent/{node.name}", fix)
        return _row("permissions", "read and write")

    def _memory(self) -> Diagnosis:
        devices = self.pci_devices()
        # An IOMMU that passes addresses through has the type "identity", and is of no help.
        types = [_text(device / "iommu_group/type") for device in devices]
        if types and all(kind.startswith("DMA") for kind in types):
            return _row("memory", "IOMMU")
        pages = int(_text(self.root / _HUGEPAGE_COUNT) or 0)
        wanted = max(len(devices), len(self.nodes()))
        if pages >= wanted and _HUGEPAGE_MOUNT.search(_text(self.root / "proc/mounts")):
            return _row("memory", f"{pages} hugepages of 1 GB")
        found = f"no IOMMU, and not {wanted} hugepages of 1 GB mounted from nodev or hugetlbfs at /dev/hugepages-1G"
        return _row("memory", found, f"echo {wanted} | sudo tee /{_HUGEPAGE_COUNT} && {MOUNT_HUGEPAGES}")
