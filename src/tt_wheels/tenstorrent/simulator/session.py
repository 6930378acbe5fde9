"""Prepare the simulator for a venv: its library, a real SFPI, and the kernels of earlier runs."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from tt_wheels.errors import MissingOnHost
from tt_wheels.recipe.shipped import RECIPES
from tt_wheels.smoke.environment.kept import kept_folder
from tt_wheels.smoke.environment.venv import InstalledSet, ProbeFailed
from tt_wheels.smoke.request import TryAgain
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.files import digest_of, emptied, sha256_of, write_whole
from tt_wheels.system.globs import matches_any
from tt_wheels.tenstorrent import mock, sfpi
from tt_wheels.tenstorrent.cards import ARCHITECTURES
from tt_wheels.tenstorrent.environment import PROBES, Chips
from tt_wheels.tenstorrent.meshes import architecture_of, find_mesh
from tt_wheels.tenstorrent.simulator import downloads


@dataclass(frozen=True)
class Machine:
    suffix: str
    """Ends the name of its released library."""
    pci_devices: int = 1
    cluster: str | None = None
    """For several chips: the file in recipes/clusters that cables them as the library does."""


MACHINES = {
    "P150": Machine("bh"),
    "N150": Machine("wh"),
    "P300": Machine("bh_x2", 2, "p300.yaml"),
    "N300": Machine("wh_x2", 1, "n300.yaml"),
    "P300x2": Machine("bh_x4", 4, "p300x2_simulated.yaml"),
}
_NOT_TOOLS = ("*.dist-info/*", "*.py", "*.pyi", "*.cpp", "*.hpp", "*.h", "*.inl", "*.md")
_SOC_DESCRIPTORS = {"Blackhole": "blackhole_140_arch.yaml", "Wormhole": "wormhole_b0_80_arch.yaml"}


def simulated_mesh(mesh: str | None) -> str:
    return find_mesh(mesh, list(MACHINES), "is not simulated")


def kernel_tools(venv: InstalledSet) -> list[str]:
    """Return the hashes of ttnn's files that decide how kernels compile. ttnn itself notices an edited source."""
    (ttnn,) = distributions(name="ttnn", path=[str(venv.site_packages)])
    hashes = []
    for file in ttnn.files or []:
        if file.hash and file.parts[0].startswith("ttnn") and not matches_any(str(file), _NOT_TOOLS):
            hashes.append(file.hash.value)
    return sorted(hashes)


def _library(venv: InstalledSet, own: Path | None, mesh: str, store: Path) -> tuple[Path, str]:
    """Return the user's library or the released library, and its description."""
    if own:
        return own, f"{own.name} (your own, of unknown version), sha256 {sha256_of(own)}"
    (ttnn,) = distributions(name="ttnn", path=[str(venv.site_packages)])
    ref = venv.request.wheels["ttnn"].commit or f"v{Version(ttnn.version).base_version}"
    runner = venv.runner("simulator")
    release = downloads.named_release(runner, venv.root_of("ttnn"), ref, MACHINES[mesh].suffix, store)
    return downloads.library(runner, release, store), f"ttsim {release.version}, sha256 {release.sha256}"


def _check_library(venv: InstalledSet, library: Path, mesh: str) -> None:
    """Try the library alone, so that its faults are not taken for faults of ttnn."""
    try:
        ids = venv.probe(PROBES / "simulator_chip.py", None, library=str(library), devices=MACHINES[mesh].pci_devices)
    except ProbeFailed as error:
        cause = error.output.rpartition("\n")[2]
        if "SIGILL" in error.ending:
            cause = "it needs a CPU with x86-64-v3"
        raise TryAgain(
            f"the simulator does not start on this host ({cause or error.ending}); name another with --simulator FILE"
        ) from None
    simulated = ARCHITECTURES.get(ids[0], "an unknown chip")
    if len(set(ids)) > 1:
        simulated = "too few chips"
    if simulated != architecture_of(mesh):
        raise MissingOnHost(
            f"this library simulates {simulated}, and a {mesh} needs libttsim_{MACHINES[mesh].suffix}.so; "
            "name that one, or choose another --mesh"
        )


def _compiler(venv: InstalledSet, store: Path, note: Callable[[str], None]) -> Path:
    folder = mock.real_sfpi(venv)
    if folder and folder.is_relative_to(venv.root_of("ttnn")):  # if it does not work, the wheels are at fault
        return folder
    if not folder:
        note("using the SFPI that ttnn names, which is downloaded once")
        folder = downloads.compiler(venv.runner("simulator"), mock.needed_sfpi(venv), store / "sfpi")
    problem = "it has no compiler"
    if (folder / sfpi.COMPILER).is_file():
        problem = mock.problem_with_an_empty_program(venv, folder) or ""
    if problem:
        raise TryAgain(
            "SFPI does not work on this host; it needs the libraries gmp, mpfr, mpc and isl, which come with gcc"
            f"\n{problem}"
        )
    return folder


def _place_library(venv: InstalledSet, library: Path, mesh: str, copy: Path) -> None:
    """Copy the library beside its descriptors. Without a cluster's, each chip would get a simulator of its own."""
    _check_library(venv, library, mesh)
    name = _SOC_DESCRIPTORS[architecture_of(mesh) or ""]
    if not (venv.root_of("ttnn") / "ttnn/tt_metal/soc_descriptors" / name).is_file():
        raise MissingOnHost(f"this ttnn has no {name}, which the simulator needs")
    folder = emptied(copy.parent)
    (folder / "soc_descriptor.yaml").symlink_to(f"../root/tt_metal/soc_descriptors/{name}")
    cluster = MACHINES[mesh].cluster
    if cluster:
        (folder / "cluster_descriptor.yaml").symlink_to(RECIPES / "clusters" / cluster)
    write_whole(copy, library.read_bytes())


def chips(venv: InstalledSet, options: SmokeOptions, folder: Path, note: Callable[[str], None]) -> Chips:
    """Set the simulator up in `folder`. ttnn knows a compiled kernel by the paths of its sources, which are there."""
    mesh = simulated_mesh(options.mesh)
    with kept_folder("simulator", "downloads") as store:
        library, description = _library(venv, options.simulator, mesh, store)
        copy = folder / f"{mesh}-{digest_of([description, str(RECIPES)])[:16]}/libttsim.so"
        if not copy.exists():
            _place_library(venv, library, mesh, copy)
        compiler = _compiler(venv, store, note)
    env = {
        "MESH_DEVICE": mesh,
        "TT_METAL_RUNTIME_ROOT": mock.runtime_root(venv, folder / "root", compiler),
        "TT_METAL_CACHE": str(folder / f"kernels-{mesh}"),
        "TT_METAL_SIMULATOR": str(copy),
        "TT_METAL_SLOW_DISPATCH_MODE": "1",
        "TT_METAL_DISABLE_SFPLOADMACRO": "1",  # the simulator lacks that instruction
    }
    if MACHINES[mesh].cluster:
        env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(copy.with_name("cluster_descriptor.yaml"))
    return Chips(f"a simulated {mesh}, which is not a card and shows nothing of speed: {description}", env)
