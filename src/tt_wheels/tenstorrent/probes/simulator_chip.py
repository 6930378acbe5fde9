"""Load a simulator's library without ttnn, and return the PCI id of each of its first devices."""

import ctypes
from collections.abc import Callable


def main(step: Callable[[str], None], library: str, devices: int) -> list[str]:
    step("load the library")
    simulator = ctypes.CDLL(library)
    step("start the simulator")
    simulator.libttsim_init()
    simulator.libttsim_pci_config_rd32.restype = ctypes.c_uint32
    ids = [hex(simulator.libttsim_pci_config_rd32(device << 3, 0) >> 16) for device in range(devices)]
    simulator.libttsim_exit()
    return ids
