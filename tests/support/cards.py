"""Made-up hosts, and a toy ttnn that computes on the CPU. Neither is a card."""

from support.sandbox import write_files
from support.toys import TTNN
from tt_wheels.tenstorrent.cards import Host

COMPILER = "opt/tenstorrent/sfpi/compiler/bin/riscv-tt-elf-g++"
PCI = "sys/bus/pci/devices/0000:01:00.0"
HEALTHY = {
    "sys/bus/pci/devices/0000:00:1f.0/vendor": "0x8086\n",
    "sys/module/tenstorrent/version": "2.5.0\n",
    COMPILER: "#!/bin/sh\necho 'riscv-tt-elf-g++ (tenstorrent/sfpi:7.72.0[873]) 15.1.0'\n",
}

COMPUTING_TTNN = {
    **TTNN,
    "ttnn/__init__.py": """
import struct, types
bfloat16 = ROW_MAJOR_LAYOUT = TILE_LAYOUT = None
class Tensor:
    def __init__(self, values, shape, *_):
        self.values = [struct.unpack("f", bytes(2) + struct.pack("f", value)[2:])[0] for value in values]
        self.shape = shape
    def to(self, _):
        return self
    def to_list(self):
        if len(self.shape) == 1:
            return self.values
        width = self.shape[1]
        return [self.values[start : start + width] for start in range(0, len(self.values), width)]
def add(a, b):
    return Tensor(map(sum, zip(a.values, b.values)), a.shape)
def matmul(a, b):
    columns = list(zip(*b.to_list()))
    return Tensor([sum(x * y for x, y in zip(row, column)) for row in a.to_list() for column in columns], a.shape)
def get_num_devices():
    return 1
def MeshShape(*shape): ...
def open_mesh_device(mesh_shape=None):
    return types.SimpleNamespace(get_num_devices=get_num_devices)
def close_mesh_device(mesh): ...
def to_device(tensor, mesh):
    return tensor
def from_device(tensor):
    return tensor
def get_device_tensors(tensor):
    return [tensor]
""",
}


def ttnn_that_opens(host):
    """Return the files of the toy ttnn, which now holds the made-up host's device file open, as ttnn does a card's."""
    code = COMPUTING_TTNN["ttnn/__init__.py"] + f"device_file = open({str(host.nodes()[0])!r})\n"
    return {**COMPUTING_TTNN, "ttnn/__init__.py": code}


def _link(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _add_device(root, number, address, kind, serial, firmware):
    """Make the folders and links of one PCI device as tt-kmd does, and return its files."""
    device = f"devices/pci0000:00/{address}"
    card = f"tenstorrent/tenstorrent!{number}"
    _link(root / f"sys/{device}/{card}/device", f"../../../{address}")
    _link(root / f"sys/class/{card}", f"../../{device}/{card}")
    _link(root / f"sys/bus/pci/devices/{address}", f"../../../{device}")
    pci = f"sys/bus/pci/devices/{address}"
    return {
        f"{pci}/vendor": "0x1e52\n",
        f"{pci}/device": "0x401e\n" if kind.startswith("n") else "0xb140\n",
        f"{pci}/subsystem_vendor": "0x1e52\n",
        f"{pci}/iommu_group/type": "DMA-FQ\n",
        f"sys/class/{card}/tt_card_type": f"{kind}\n",
        f"sys/class/{card}/tt_serial": f"{serial:016X}\n",
        f"sys/class/{card}/tt_fw_bundle_ver": f"{firmware}\n",
        f"proc/driver/tenstorrent/{number}/pids": "",
        f"dev/tenstorrent/{number}": "",
    }


def made_up(folder, changes=None, cards=("p150a",), firmware="19.1.0.0", buses=range(1, 10)):
    """Return a host with these cards. A change to None leaves that file out."""
    root = folder / "host"
    files = dict(HEALTHY)
    number = 0
    for serial, kind in enumerate(cards, start=1):
        for _ in range(2 if kind.startswith("p300") else 1):  # a P300 is two devices with one serial
            files |= _add_device(root, number, f"0000:{buses[number]:02x}:00.0", kind, serial, firmware)
            number += 1
    files |= changes or {}
    write_files(root, {name: text for name, text in files.items() if text is not None})
    if (root / COMPILER).exists():
        (root / COMPILER).chmod(0o755)
    return Host(root)


def checks_on(host):
    """Return a recipes folder's files that show the smoke checks this host in place of the real one."""
    return {
        "own/checks/test_device.py": f"""
import pathlib, pytest
from {Host.__module__} import Host
Host.__init__.__defaults__ = (pathlib.Path({str(host.root)!r}),)
def test_something_else(): pytest.skip("not on this host")
"""
    }
