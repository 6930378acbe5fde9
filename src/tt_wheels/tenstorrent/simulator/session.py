"""Prepare the simulator for a venv: its library, a real SFPI, and the kernels of earlier runs."""

import contextlib
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.fixtures import show_progress
from tt_wheels.smoke.request import TryAgain
from tt_wheels.system.files import emptied, sha256_of
from tt_wheels.tenstorrent import mock, sfpi
from tt_wheels.tenstorrent.cards import ARCHITECTURES
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.meshes import architecture_of, mesh_shape
from tt_wheels.tenstorrent.serving.kept_caches import fingerprints, kept_folder
from tt_wheels.tenstorrent.simulator import downloads

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True)
class Chip:
    mesh: str
    suffix: str
    """Ends the name of its released library."""
    descriptor: str


CHIPS = (Chip("P150", "bh", "blackhole_140_arch.yaml"), Chip("N150", "wh", "wormhole_b0_80_arch.yaml"))


@dataclass(frozen=True)
class Simulator:
    mesh: str
    description: str
    """The library's version and hash."""
    env: dict[str, str]
    kernels: Path


def chip_for(mesh: str | None) -> Chip:
    for chip in CHIPS:
        if chip.mesh == (mesh or "").upper():
            return chip
    if not mesh or (mesh_shape(mesh) == (1, 1) and not architecture_of(mesh)):
        return CHIPS[0]
    raise MissingOnHost(f"the mesh {mesh} is not simulated; use --mesh P150 or --mesh N150")


def _library(venv: Venv, chip: Chip, store: Path) -> tuple[Path, str]:
    """Return the user's library or the released library, and its description."""
    own = venv.request.options.simulator
    if own:
        return own, f"{own.name} (your own, of unknown version), sha256 {sha256_of(own)}"
    version = venv.versions().get("ttnn")
    ref = venv.request.wheels["ttnn"].commit or f"v{version and version.base_version}"
    runner = venv.runner("simulator")
    release = downloads.named_release(runner, venv.root_of("ttnn"), ref, chip.suffix, store)
    return downloads.library(runner, release, store), f"ttsim {release.version}, sha256 {release.sha256}"


def _check_library(venv: Venv, library: Path, chip: Chip) -> None:
    """Try the library alone, so that its faults are not taken for faults of ttnn."""
    try:
        device_id = venv.probe(PROBES / "simulator_chip.py", None, library=str(library))
    except ProbeFailed as error:
        cause = error.output.rpartition("\n")[2]
        if "SIGILL" in error.ending:
            cause = "it needs a CPU with x86-64-v3"
        raise TryAgain(
            f"the simulator does not start on this host ({cause or error.ending}); name another with --simulator FILE"
        ) from None
    simulated = ARCHITECTURES.get(device_id, "an unknown chip")
    if simulated != architecture_of(chip.mesh):
        raise MissingOnHost(
            f"this library simulates {simulated}, and a {chip.mesh} is {architecture_of(chip.mesh)}; "
            "choose the chip with --mesh P150 or --mesh N150"
        )


def _compiler(venv: Venv, store: Path) -> Path:
    folder = mock.real_sfpi(venv)
    if folder and folder.is_relative_to(venv.root_of("ttnn")):  # if it does not work, the wheels are at fault
        return folder
    if not folder:
        show_progress("getting SFPI, the kernel compiler")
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


def _library_beside_descriptor(venv: Venv, library: Path, chip: Chip) -> Path:
    descriptor = venv.root_of("ttnn") / "ttnn/tt_metal/soc_descriptors" / chip.descriptor
    if not descriptor.is_file():
        raise MissingOnHost(f"this ttnn has no {chip.descriptor}, which the simulator needs")
    folder = venv.new_folder()
    (folder / "soc_descriptor.yaml").symlink_to(descriptor)
    return Path(shutil.copy(library, folder / "libttsim.so"))


@contextlib.contextmanager
def _showing_progress(kernels: Path) -> Iterator[None]:
    """Count the compiled kernels in the background, since ttnn says nothing while it compiles."""
    has_ended = threading.Event()

    def count() -> int:
        return len({program.parents[1] for program in kernels.glob("**/kernels/**/*.elf")})

    def watch(before: int) -> None:
        shown = before
        while not has_ended.wait(_SECONDS_BETWEEN_LINES):
            with contextlib.suppress(OSError):  # ttnn renames files as it goes
                now = count()
                if now > shown:
                    show_progress(f"compiling kernels: {now - before} so far")
                    shown = now

    threading.Thread(target=watch, args=[count()], daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


@contextlib.contextmanager
def prepared(venv: Venv) -> Iterator[Simulator]:
    """Give the simulator for the block. Another run that uses this cache waits until the block ends."""
    chip = chip_for(venv.request.options.mesh)
    with kept_folder("simulator", "downloads") as store:
        library, description = _library(venv, chip, store)
        _check_library(venv, library, chip)
        compiler = _compiler(venv, store)
        with kept_folder(f"simulator-{chip.suffix}", fingerprints(venv, ["ttnn", "tt-sfpi"])) as folder:
            # ttnn knows a compiled kernel by the paths of its sources, so they must be the same for every fresh venv.
            root = emptied(folder / "root")
            mock.link_runtime_root(venv, root, compiler)
            env = {
                "MESH_DEVICE": chip.mesh,
                "TT_METAL_RUNTIME_ROOT": str(root),
                "TT_METAL_CACHE": str(folder / "kernels"),
                "TT_METAL_SIMULATOR": str(_library_beside_descriptor(venv, library, chip)),
                "TT_METAL_SLOW_DISPATCH_MODE": "1",
                "TT_METAL_DISABLE_SFPLOADMACRO": "1",  # the simulator lacks that instruction
            }
            with _showing_progress(folder / "kernels"):
                yield Simulator(chip.mesh, description, env, folder / "kernels")
