"""Debian's RISC-V GCC in SFPI's place, and the real ttnn. It is of like make-up, but it knows no Tenstorrent CPU."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from support.real import removed
from support.sandbox import PROJECT, Sandbox, need, write_files
from support.sfpi import COMPILER, packed, toolchain
from support.wheels import uv, venv_with
from tt_wheels.elf import policy
from tt_wheels.recipe.recipes import load
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent import mock, stand_in
from tt_wheels.tenstorrent.environment import PROBES, QUIET

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("real sfpi")]
GCC = "riscv64-unknown-elf-g++"
SFPI = "7.85.0"  # what the pinned ttnn names
RV32 = ["-march=rv32im", "-mabi=ilp32"]
PROGRAM = 'volatile long long a = 6, b = 3;\nextern "C" void _start() { a = a / b; }\n'  # libgcc divides


def debian_gcc(folder):
    """Only what one compile and link need, with ld as a link."""
    toolchain(folder, SFPI, otherwise=f'exec "${{0%/*}}/{GCC}" "$@"')
    files = [shutil.which(GCC)]
    for name in ("cc1plus", "collect2", "lto-wrapper", "as", "ld.bfd"):
        files.append(subprocess.check_output([GCC, f"-print-prog-name={name}"], text=True))
    for name in ("liblto_plugin.so", "libgcc.a"):
        files.append(subprocess.check_output([GCC, *RV32, f"-print-file-name={name}"], text=True))
    for file in files:
        path = Path(file.strip())
        copy = folder / "compiler" / (path.parent.resolve() / path.name).relative_to("/usr")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    next(folder.rglob("ld.bfd")).with_name("ld").symlink_to("ld.bfd")
    return folder


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Of a fresh venv with the wheel."""
    need(GCC, "xz")
    box = Sandbox(tmp_path_factory.mktemp("sfpi"))
    archive = packed(debian_gcc(box.root / "sfpi"), box.root, SFPI)
    shutil.rmtree(box.root / "sfpi")
    box.run("build", "tt-sfpi", f"--source=tt-sfpi={archive}", "--no-smoke")
    assert "manylinux" in box.wheel("tt-sfpi").name
    yield venv_with(box.root / "venv", box.wheel("tt-sfpi"))
    shutil.rmtree(box.root)


def test_the_wheel_compiles_and_links_with_its_own_libraries(python, tmp_path):
    site = next(python.parents[1].glob("lib/*/site-packages"))
    write_files(tmp_path, {"program.cpp": PROGRAM})
    command = [site / "ttnn/runtime/sfpi" / COMPILER, *RV32, "-nostdlib", "program.cpp", "-lgcc", "-o", "program"]
    env = {"PATH": "/nowhere", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    with (tmp_path / "program").open("rb") as file:
        program = ELFFile(file)
        assert program["e_machine"] == "EM_RISCV"
        assert program.get_section_by_name(".symtab").get_symbol_by_name("__divdi3")

    log = "".join(file.read_text() for file in tmp_path.glob("loader.*"))
    programs = {Path(name).resolve() for name in re.findall(r"initialize program: (\S+)", log)}
    assert {path.name for path in programs if path.is_relative_to(site)} == {GCC, "cc1plus", "as", "collect2", "ld"}
    libraries = {Path(name) for name in re.findall(r"calling init: (\S+)", log)}
    outside = {path for path in libraries if not path.resolve().is_relative_to(site)}
    assert [path for path in outside if not policy.host_supplies(path.name)] == []
    assert {"libgmp", "libmpfr", "libisl"} <= {path.name.partition("-")[0] for path in libraries - outside}
    assert list(site.glob("tt_sfpi-*.dist-info/licenses/vendored/libgmp*/copyright"))


def test_the_real_ttnn_finds_it(python, tmp_path):
    uv("pip", "install", "--quiet", "--python", python, f"ttnn=={load().sources['tt-metal'].version}")
    package = next(python.parents[1].glob("lib/*/site-packages/ttnn"))
    request = SmokeRequest(
        wheels={"ttnn": WheelUnderTest(path=package)},
        lock=None,
        python=python,
        existing=python.parents[1],
        scratch=tmp_path,
        logs=tmp_path,
        options=SmokeOptions(),
    )
    venv = Venv(request)
    folder = package / "runtime/sfpi"

    # Nothing tells ttnn where to look. It hands its kernels to this GCC, which refuses SFPI's own options.
    env = {**QUIET, "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(PROJECT / "recipes/clusters/p150.yaml")}
    with pytest.raises(ProbeFailed) as caught:
        venv.probe(PROBES / "mock_cluster.py", env, values=mock.VALUES)
    assert f"{GCC}: error:" in caught.value.output
    assert str(folder / COMPILER) in (tmp_path / "smoke-mock_cluster.log").read_text()

    assert mock.real_sfpi(venv) == folder
    assert mock.compile_problem(venv, "p150", folder).startswith(f"{GCC}: error:")
    with removed(folder):
        stand_in.install(folder, mock.needed_sfpi(venv))
        assert mock.compile_problem(venv, "p150", folder) is None
        shutil.rmtree(folder)
