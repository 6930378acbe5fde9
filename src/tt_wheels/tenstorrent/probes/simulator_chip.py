"""Load a simulator's library without ttnn, and return the PCI id of the chip that it simulates."""

import ctypes
from collections.abc import Callable


def main(step: Callable[[str], None], library: str) -> str:
    step("load the library")
    simulator = ctypes.CDLL(library)
    step("start the simulator")
    simulator.libttsim_init()
    simulator.libttsim_pci_config_rd32.restype = ctypes.c_uint32
    device_and_vendor = simulator.libttsim_pci_config_rd32(0, 0)
    simulator.libttsim_exit()
    return hex(device_and_vendor >> 16)
