"""What keeps a card from being tested, and how a failure is shown, on made-up hosts. No card is involved."""

from types import SimpleNamespace

import pytest

from support.cards import COMPILER, PCI, made_up
from support.sandbox import write_files
from support.toys import TTNN
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed
from tt_wheels.tenstorrent import device, sfpi

IN_QEMU = {"sys/class/dmi/id/sys_vendor": "QEMU\n", "proc/cpuinfo": "flags : hypervisor\n"}
EMULATED = {**IN_QEMU, f"{PCI}/subsystem_vendor": "0x1af4\n"}
PIDS = "proc/driver/tenstorrent/0/pids"


@pytest.fixture(autouse=True)
def all_devices(monkeypatch):
    monkeypatch.delenv("TT_VISIBLE_DEVICES", raising=False)


def lacks(host):
    return [row.name for row in host.diagnose() if row.mend]


@pytest.mark.parametrize("kind", ["p150a", "n150", "p300b"])
def test_an_emulated_card_proves_nothing(tmp_path, kind):
    host = made_up(tmp_path, EMULATED, cards=[kind])
    assert lacks(host) == ["card"]
    with pytest.raises(MissingOnHost):
        device.require_card([], host)
    with pytest.raises(MissingOnHost):
        device.opened_cards([str(node) for node in host.nodes()], host, "the server")


def test_a_card_that_is_passed_through_counts_also_beside_an_emulated_one(tmp_path, monkeypatch):
    host = made_up(tmp_path, EMULATED, cards=["p150a"] * 2)
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "1")
    device.require_card([], host)
    assert device.opened_cards([str(host.nodes()[1])], host, "ttnn") == "/dev/tenstorrent/1"


@pytest.mark.parametrize("visible", ["2", "0,2", "", ",", "0 1", "-1", "all", "09:00.0"])
def test_a_choice_that_names_no_device_is_a_fault_of_the_host(tmp_path, monkeypatch, visible):
    host = made_up(tmp_path, cards=["p150a"] * 2)
    monkeypatch.setenv("TT_VISIBLE_DEVICES", visible)
    assert lacks(host) == ["devices"]
    with pytest.raises(MissingOnHost, match="TT_VISIBLE_DEVICES"):
        device.require_card([], host)


@pytest.mark.parametrize(
    ("visible", "firmware", "opens"),
    [
        ("0", "18.5.0.0", False),
        ("0,0", "18.11.0.0", False),
        ("1,2", "18.5.0.0", False),
        ("0, 02:00.0", "18.5.0.0", True),
        ("4", "18.5.0.0", True),
        ("01", "18.12.0.0", True),
    ],
)
def test_half_a_p300_needs_newer_firmware(tmp_path, monkeypatch, visible, firmware, opens):
    host = made_up(tmp_path, cards=["p300b", "p300b", "p150a"], firmware=firmware)
    monkeypatch.setenv("TT_VISIBLE_DEVICES", visible)
    assert lacks(host) == ([] if opens else ["devices"])


def test_half_an_old_p300_is_not_tried_in_turn(tmp_path):
    host = made_up(tmp_path, cards=["p300b"], firmware="18.5.0.0")
    venv = SimpleNamespace(site_packages=tmp_path, request=SimpleNamespace(options=SimpleNamespace(timeout=60)))
    assert "TT_VISIBLE_DEVICES" not in device.card_env(venv, host)
    with pytest.raises(MissingOnHost):
        device.card_env(venv, host, only="1")


@pytest.mark.parametrize(
    ("listed", "program", "held", "users"),
    [
        (None, "vllm", 0, ["8 (vllm)"]),  # a driver without the list
        ("7\n", "vllm", 0, ["8 (vllm)"]),  # the opener forked, and ended
        (None, "vllm", 1, []),
        (None, "tt-smi", 0, []),
        ("0\n8\n", "tt-smi", 0, ["0 (not visible from here)"]),  # a job in another container
    ],
)
def test_a_holder_is_found_by_its_descriptor(tmp_path, monkeypatch, listed, program, held, users):
    host = made_up(tmp_path, {PIDS: listed, "proc/8/cmdline": f"{program}\0"}, cards=["p150a"] * 2)
    (host.root / "proc/8/fd").mkdir()
    (host.root / "proc/8/fd/3").symlink_to(host.nodes()[held])
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "0")
    assert host.users("0") == users
    assert lacks(host) == (["use"] if users else [])


@pytest.mark.parametrize("place", ["system", "wheel", "venv"])
@pytest.mark.parametrize(("kind", "is_missing"), [("p150a", False), ("n150", True)])
def test_an_sfpi_needs_the_headers_of_the_chip(tmp_path, place, kind, is_missing):
    header = "compiler/riscv-tt-elf/include/c++/15.1.0/riscv-tt-elf/{}-ilp32/bits/c++config.h"
    host = made_up(tmp_path, {f"{sfpi.SYSTEM_FOLDER}/{header.format('bh')}": ""}, cards=[kind])
    own = {f"{sfpi.VENV_FOLDER}/{name}": "" for name in (sfpi.COMPILER, header.format("bh"))}
    wheels = [write_wheel(tmp_path / "house", TTNN, name="ttnn", tag=PURE)]
    if place != "system":  # a whole copy that ttnn does not take is of no help
        write_files(host.root, {f"{sfpi.SYSTEM_FOLDER}/{header.format('wh')}": ""})
    if place == "wheel":
        wheels.append(write_wheel(tmp_path / "house", own, name="tt_sfpi", tag=PURE))
    if place == "venv":
        wheels = [write_files(tmp_path / "site", {**TTNN, **own}) / "ttnn"]
    assert (host.root / COMPILER).exists()
    assert bool(sfpi.diagnose(wheels, host.root).mend) == is_missing


TRACEBACK = 'Traceback (most recent call last):\n  File "device.py", line 18, in main\n    ttnn.add(a, b)\n'
METAL_FRAMES = "backtrace:\n" + " --- libtt_metal.so(+0x1f) [0x7f]\n" * 60
UMD_FRAMES = "".join(f"{number:2}. libtt_umd.so(+0x1f)\n" for number in range(1, 60))
NOT_COMPILED = "reader.cpp:3:1: error: 'x' was not declared"


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (
            f"{TRACEBACK}RuntimeError: TT_THROW\ninfo:\nno core\n{METAL_FRAMES}",
            "RuntimeError: TT_THROW\ninfo:\nno core",
        ),
        (f"{TRACEBACK}RuntimeError: no link\n{UMD_FRAMES}", "RuntimeError: no link"),
        (
            f"{TRACEBACK}RuntimeError: add\n{METAL_FRAMES}\n{TRACEBACK}RuntimeError: close\n",
            "RuntimeError: add\nRuntimeError: close",
        ),
        (f"{NOT_COMPILED}\n{TRACEBACK}RuntimeError: build\n{METAL_FRAMES}", f"{NOT_COMPILED}\nRuntimeError: build"),
        (f"  what():  aborted\n{METAL_FRAMES}", "  what():  aborted"),
    ],
    ids=["tt-metal", "tt-umd", "two errors", "compiler", "abort"],
)
def test_a_failed_probe_shows_its_cause_and_no_native_frame(monkeypatch, output, shown):
    def probe(*_, **__):
        raise ProbeFailed("device", "add", SimpleNamespace(timed_out=False, ending="", tail="frames", output=output))

    monkeypatch.setattr(device.mock, "other_sfpi", lambda _: None)
    with pytest.raises(Failed) as caught:
        device.run(SimpleNamespace(probe=probe), {}, None)
    lines = [line for line in caught.value.excerpt.splitlines() if not line.startswith("  File ")]
    assert "\n".join(lines) == shown


def test_both_reasons_are_kept_and_a_lack_does_not_replace_the_failure():
    together = Failed("no mesh")
    together.excerpt = "RuntimeError: no link"
    failure = device.both_failures(together, MissingOnHost("old firmware", "Update it."))
    assert isinstance(failure, Failed) and "no mesh" in str(failure) and "old firmware" in str(failure)
    assert (failure.excerpt, failure.next_step) == ("RuntimeError: no link", "Update it.")
