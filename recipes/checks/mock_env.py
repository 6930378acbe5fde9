"""Put the real ttnn on a mock cluster."""

from pathlib import Path

from host_probe import sfpi
from quiet import QUIET
from tt_wheels.stages.smoke.venv import Venv

CLUSTERS = Path(__file__).parents[1] / "clusters"


def mock_env(venv: Venv, cluster: str) -> dict[str, str]:
    """ttnn loads the wheel's own firmware if a compiler of the right version answers. This one compiles nothing."""
    root, package = venv.new_folder(), venv.site_packages / "ttnn"
    compiler = root / "runtime/sfpi" / sfpi.COMPILER
    compiler.parent.mkdir(parents=True)
    for name in ("tt_metal", "ttnn", "runtime/hw"):
        (root / name).symlink_to(package / name)
    needed = sfpi.needed_by(wheel.path for wheel in venv.request.wheels.values())
    banner = f"riscv-tt-elf-g++ (tenstorrent/sfpi:{needed.version}[{needed.build}]) 15.1.0" if needed else ""
    compiler.write_text(
        f"#!/bin/sh\n[ \"$1\" = --version ] && echo '{banner}' && exit\necho placeholder compiler >&2\nexit 1\n"
    )
    compiler.chmod(0o755)
    return {
        **QUIET,
        "TT_METAL_RUNTIME_ROOT": str(root),
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(CLUSTERS / f"{cluster}.yaml"),
    }
