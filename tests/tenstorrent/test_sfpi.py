"""tt-sfpi, with a script in the compiler's place, and what a host without it is told."""

import platform
import shutil
import zipfile
from types import SimpleNamespace

import pytest

from support.sandbox import CLOSED_PORT, snapshot, write_files
from support.sfpi import COMPILER, VERSION_FILE, naming, packed, toolchain
from support.toys import TTNN
from support.wheels import PURE, write_wheel
from tt_wheels.build.needs import named_releases
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.errors import Failed
from tt_wheels.recipe.recipes import load
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent import mock, sfpi

INSTALLED = "ttnn/runtime/sfpi"
CPU = platform.machine()


def release(toys, ttnn, version, folder=None):
    """An SFPI on the toys' server, and a ttnn that names it."""
    archive = packed(folder or toolchain(toys.root / version / "sfpi", version), toys.root, version)
    toys.release_ttnn(ttnn, {**TTNN, **naming(archive, toys.server.url, version)})
    return archive


def test_the_release_that_ttnn_names_becomes_a_wheel(toys):
    folder = toolchain(toys.root / "made/sfpi", "7.80.0")
    write_files(folder, {"LICENSE": "its own", "compiler/bin/riscv-tt-elf-gdb": "", "compiler/share/man/g++.1": ""})
    for link, target in {"compiler/bin/c++": "riscv-tt-elf-g++", "headers": "include", "include/up": ".."}.items():
        (folder / link).symlink_to(target)
    (folder / "outside").symlink_to(toys.root / "gitconfig")
    release(toys, "0.80.0", "7.80.0", folder)
    toys.add_recipes('[source.tt-metal]\nversion = "0.80.0"\n')
    some = ["--without=tt-metal-models", "--without=vllm-tt-plugin"]

    toys.build(*some)
    assert toys.manifest()["complete"] and "tt-sfpi" not in toys.manifest()["left_out"]
    assert "SFPI" in str(toys.manifest()["host_needs"])
    assert "sfpi_7.80.0_" in (toys.house / "Containerfile").read_text()

    toys.build(*some, "--with=tt-sfpi")
    with zipfile.ZipFile(toys.wheel("tt-sfpi")) as wheel:
        files = {name.removeprefix(f"{INSTALLED}/") for name in wheel.namelist() if name.startswith(INSTALLED)}
        assert files == {COMPILER, "compiler/bin/c++", "include/sfpi.h", "headers/sfpi.h", "LICENSE"}
        assert wheel.read(f"{INSTALLED}/compiler/bin/c++") == (folder / COMPILER).read_bytes()
        assert wheel.getinfo(f"{INSTALLED}/compiler/bin/c++").external_attr >> 16 & 0o111
        info = f"tt_sfpi-{toys.record('tt-sfpi')['version']}.dist-info"
        assert b"GNU GENERAL PUBLIC LICENSE" in wheel.read(f"{info}/licenses/GPL-3.0.txt")
        assert wheel.read(f"{info}/licenses/LICENSE") == b"its own"
        assert b"Source, https://github.com/tenstorrent/sfpi/tree/7.80.0" in wheel.read(f"{info}/METADATA")
    assert toys.manifest()["complete"] and "tt_sfpi-7.80.0+" in (toys.house / "pylock.toml").read_text()
    assert "releases/download" not in str(toys.manifest()["host_needs"])
    assert not sfpi.diagnose(toys.house.glob("*.whl"), toys.root).mend
    assert "sfpi" not in (toys.house / "Containerfile").read_text()
    toys.run("verify", "--rebuild")


def test_a_set_never_holds_another_release_than_its_ttnn_names(toys):
    release(toys, "0.80.0", "7.80.0")
    newer = release(toys, "0.81.0", "7.81.0")
    toys.build("ttnn", "--pin=tt-metal=0.80.0")
    toys.build("tt-sfpi")  # the kept ttnn names it
    before = snapshot(toys.house)

    assert "names 7.81.0" in toys.build("ttnn", "--pin=tt-metal=0.81.0", code=1)
    assert "is tt-sfpi 7.81.0, and the set needs 7.80.0" in toys.build("tt-sfpi", f"--source=tt-sfpi={newer}", code=1)
    whole = shutil.copy(newer, toys.root / "local.txz")
    newer.write_bytes(newer.read_bytes() + bytes(4))
    assert "is pinned" in toys.build("ttnn", "tt-sfpi", "--pin=tt-metal=0.81.0", code=1)
    assert snapshot(toys.house) == before

    toys.build("ttnn", "tt-sfpi", "--pin=tt-metal=0.81.0", f"--source=tt-sfpi={whole}")
    assert toys.record("tt-sfpi")["version"].startswith("7.81.0+")


def test_without_ttnn_only_a_local_copy_will_do(toys):
    assert "no ttnn to name its release" in toys.build("tt-sfpi", code=3)
    toys.build("tt-sfpi", f"--source=tt-sfpi={toolchain(toys.root / 'sfpi', '7.80.0-topic')}")
    assert toys.record("tt-sfpi")["source"]["ref"] == "7.80.0-topic"
    assert toys.record("tt-sfpi")["version"].startswith("7.80.0+")


@pytest.mark.slow
def test_a_release_that_cannot_be_reached_is_skipped(toys):
    archive = packed(toolchain(toys.root / "sfpi", "7.80.0"), toys.root, "7.80.0")
    toys.release_ttnn("0.80.0", {**TTNN, **naming(archive, f"http://127.0.0.1:{CLOSED_PORT}", "7.80.0")})
    others = ["--without=tt-metal-models", "--without=vllm-tt-plugin", "--without=vllm"]
    toys.build("--with=tt-sfpi", "--pin=tt-metal=0.80.0", "--no-strict", *others)
    assert [each["mend"] for each in toys.manifest()["missing"]] == ["--source tt-sfpi=PATH"]


def ttnn_with(folder, files):
    return write_wheel(folder, files, name="ttnn", version="0.78.0", tag=PURE)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ttnn/__init__.py": ""}, "does not set sfpi_version"),
        ({VERSION_FILE: "sfpi_repo='http://127.0.0.1'\nsfpi_version='1'\n"}, "_txz_hash"),
    ],
)
def test_nothing_is_downloaded_without_a_hash(tmp_path, files, cause):
    plan = make_plan(load(), Choices(["tt-sfpi"]), None)
    with pytest.raises(Failed, match=cause):
        named_releases.with_release(plan.wheels[0], ttnn_with(tmp_path, files))


@pytest.mark.parametrize(
    ("system", "advice"),
    [
        ("ID=ubuntu\nID_LIKE=debian\n", f"/7.72.0/sfpi_7.72.0_{CPU}_debian.deb && sudo apt-get install"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"\n', f"/7.72.0/sfpi_7.72.0_{CPU}_fedora.rpm && sudo dnf install"),
        ("ID=arch\n", "no package of 7.72.0 for this system"),
    ],
)
def test_doctor_offers_the_wheel_and_then_the_package(tmp_path, system, advice):
    text = "sfpi_version='7.72.0'\nsfpi_base='7.0.0'\n"
    text += f"sfpi_{CPU}_debian_deb_hash='ab'\nsfpi_{CPU}_fedora_rpm_hash='cd'\n"
    write_files(tmp_path, {"etc/os-release": system})
    fix = sfpi.diagnose([ttnn_with(tmp_path, {VERSION_FILE: text})], tmp_path).mend
    assert fix.index("--with tt-sfpi") < fix.index(advice)


@pytest.mark.parametrize(
    ("version", "cause"), [("7.69.0", "tt-sfpi has 7.69.0"), ("7.72.0", "cannot compile and link")]
)
def test_a_broken_tt_sfpi_fails_the_mock_level(tmp_path, version, cause):
    wheels = {"ttnn": WheelUnderTest(path=ttnn_with(tmp_path, TTNN))}
    venv = Venv(
        SmokeRequest(wheels=wheels, lock=None, python="", scratch=tmp_path, logs=tmp_path, options=SmokeOptions())
    )
    venv.site_packages = tmp_path / "site"
    toolchain(venv.site_packages / INSTALLED, version)
    with pytest.raises(Failed, match=cause):
        mock.check_own_sfpi(venv)


def test_the_mock_takes_only_the_compiler_that_ttnn_would(tmp_path):
    wheel = SimpleNamespace(path=ttnn_with(tmp_path, TTNN))
    venv = SimpleNamespace(root_of=lambda _: tmp_path / "site", request=SimpleNamespace(wheels={"ttnn": wheel}))
    assert mock.real_sfpi(venv, tmp_path) is None
    system = toolchain(tmp_path / "opt/tenstorrent/sfpi", "7.72.0")
    assert mock.real_sfpi(venv, tmp_path) == system
    own = toolchain(tmp_path / "site" / INSTALLED, "7.69.0")
    assert mock.real_sfpi(venv, tmp_path) is None
    toolchain(own, "7.72.0")
    assert mock.real_sfpi(venv, tmp_path) == own
