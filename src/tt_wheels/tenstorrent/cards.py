"""Read the cards, their driver and their memory from /sys, /dev and /proc. Nothing here opens a card."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.records import Diagnosis
from tt_wheels.tenstorrent import hugepages
from tt_wheels.tenstorrent.holders import holders

VENDOR = "0x1e52"
ARCHITECTURES = {"0xb140": "Blackhole", "0x401e": "Wormhole"}
_QEMU = "0x1af4"
_INSTALL_DRIVER = '(cd "$(mktemp -d)" && git clone https://github.com/tenstorrent/tt-kmd . && make dkms)'
FLASH_FIRMWARE = "Update it with tt-flash, from https://github.com/tenstorrent/tt-firmware"
_OLDEST_FOR_HALF_A_P300 = "18.12"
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


def _entries(visible: str) -> list[str]:
    return [entry.strip() for entry in visible.split(",") if entry.strip()]


def _row(name: str, found: str, fix: str | None = None) -> Diagnosis:
    """A fix is a shell command, with any other advice as its comment."""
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
        for entry in _entries(visible):
            is_address = ":" in entry or "." in entry
            for place, node in enumerate(nodes):
                is_at_place = entry.isdecimal() and int(entry) == place
                if is_at_place or (is_address and entry in self._address(node)):
                    chosen.append(node)
        return list(dict.fromkeys(chosen))

    def _visible_nodes(self) -> list[Path]:
        return self.chosen_nodes(os.environ.get("TT_VISIBLE_DEVICES", ""))

    def kind_of(self, node: Path) -> str:
        return _text(self._in_sys(node) / "tt_card_type")

    def is_emulated(self, node: Path) -> bool:
        """Tell whether QEMU made this device up. A card that is passed through keeps its own subsystem vendor."""
        return _text(self._in_sys(node) / "device/subsystem_vendor") == _QEMU

    def users(self, visible: str = "") -> list[str]:
        """Return the processes that hold a chosen card open."""
        return holders(self.root, self.chosen_nodes(visible))

    def half_a_p300(self, nodes: list[Path]) -> str | None:
        """Return why ttnn cannot open these devices, if they split a P300 whose firmware is too old for that."""
        serials = [_text(self._in_sys(node) / "tt_serial") for node in nodes]
        for node, serial in zip(nodes, serials, strict=True):
            firmware = _text(self._in_sys(node) / "tt_fw_bundle_ver")
            is_half = "p300" in self.kind_of(node) and serials.count(serial) == 1
            if is_half and _is_older(firmware, _OLDEST_FOR_HALF_A_P300):
                return (
                    f"one chip of a P300 opens without the other only from firmware {_OLDEST_FOR_HALF_A_P300}, "
                    f"and {self._address(node)} has {firmware}"
                )
        return None

    def diagnose(self) -> list[Diagnosis]:
        if not self.pci_devices() and not self.nodes():
            return [_row("card", "no card", "lspci -d 1e52:  # carry the wheelhouse to a host where this lists one")]
        rows = [self._cards(), self._driver()]
        if self.nodes():
            rows += [self._choice(), self._firmware(), self._permissions(), self._use()]
        rows.append(self._memory())
        return rows

    def _firmware_of_cards(self) -> list[tuple[str, str]]:
        """Return the kind of chip and the firmware of each card that TT_VISIBLE_DEVICES leaves visible."""
        found = []
        for node in self._visible_nodes():
            architecture = ARCHITECTURES.get(_text(self._in_sys(node) / "device/device"))
            if architecture:
                found.append((architecture, _text(self._in_sys(node) / "tt_fw_bundle_ver")))
        return found

    def visible_architectures(self) -> set[str]:
        return {architecture for architecture, _ in self._firmware_of_cards()}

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
                return _row("firmware", found, f"pip install tt-flash  # {FLASH_FIRMWARE}")
        versions = ", ".join(self.each_card("tt_fw_bundle_ver")) or "unknown"
        return _row("firmware", "; ".join([versions, *self.older_than_advised()]))

    def _choice(self) -> Diagnosis:
        visible = os.environ.get("TT_VISIBLE_DEVICES")
        addresses = ", ".join(self._address(node) for node in self.chosen_nodes(""))
        if visible is not None:
            # ttnn refuses the whole list for one wrong entry, and sees no device in an empty one.
            entries = _entries(visible)
            if not entries or not all(map(self.chosen_nodes, entries)):
                found = f"TT_VISIBLE_DEVICES is {visible!r}, and each entry must name a device of this host"
                return _row("devices", found, f"unset TT_VISIBLE_DEVICES  # or choose among {addresses}")
        nodes = self._visible_nodes()
        problem = self.half_a_p300(nodes)
        if problem:
            return _row("devices", problem, "unset TT_VISIBLE_DEVICES  # or use both chips, or update the firmware")
        return _row("devices", ", ".join(map(self._address, nodes)))

    def _use(self) -> Diagnosis:
        users = holders(self.root, self._visible_nodes())
        if users:
            fix = "sudo fuser -v /dev/tenstorrent/[0-9]*  # wait for it, or set TT_VISIBLE_DEVICES to a free card"
            return _row("use", f"the card is busy with process {', '.join(users)}", fix)
        return _row("use", "no other job is seen")

    def _cards(self) -> Diagnosis:
        for node in self._visible_nodes():
            if self.is_emulated(node):
                found = f"{self._address(node)} is emulated by QEMU, and is not a card"
                return _row("card", found, "tt-wheels smoke --simulate  # or pass a real card through to this machine")
        kinds = self.each_card("tt_card_type")
        if not kinds:
            for device in self.pci_devices():
                kinds.append(ARCHITECTURES.get(_text(device / "device"), "unknown chip"))
        return _row("card", ", ".join(kinds) or "unknown")

    def _driver(self) -> Diagnosis:
        version = self.driver()
        if not version:
            return _row("driver", "tt-kmd is not loaded", f"sudo modprobe tenstorrent || {_INSTALL_DRIVER}")
        if _is_older(version, "2"):
            fix = f"{_INSTALL_DRIVER} && sudo modprobe -r tenstorrent && sudo modprobe tenstorrent"
            return _row("driver", f"tt-kmd {version} is older than 2.0", fix)
        if not self.nodes():
            fix = "sudo dmesg | grep -i tenstorrent  # in a container, add --device /dev/tenstorrent"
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
        numbers = [int(node.name) for node in self._visible_nodes()]
        if not self.nodes():  # the driver will number them so
            numbers = list(range(len(devices)))
        return hugepages.diagnose(self.root, numbers, _text(self.root / "proc/mounts"))
