"""The judgement of a card's results, and `doctor`, on made-up hosts. No card is involved."""

import copy
import math
import struct
from types import SimpleNamespace

import pytest

from support.cards import COMPILER, HEALTHY, PCI, made_up
from support.sandbox import PROJECT, write_files
from support.toys import TTNN
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.hardware import HARDWARE
from tt_wheels.tenstorrent.meshes import mesh_shape, name_for_plugin
from tt_wheels.tenstorrent.serving.defaults import default_model

A, B = device.operands()
EXPECTED = device.on_the_cpu(A, B)


def bfloat16(value):
    return struct.unpack("f", bytes(2) + struct.pack("f", value)[2:])[0]


def answer(change=lambda operation, matrix: matrix, chips=2):
    results = {name: [matrix, change(name, copy.deepcopy(matrix))][:chips] for name, matrix in EXPECTED.items()}
    return {"chips": 2, "results": results}


def test_right_results_pass_and_bfloat16_holds_them_exactly():
    assert all(bfloat16(value) == value for matrix in EXPECTED.values() for row in matrix for value in row)
    device.compare(answer(), EXPECTED)
    assert EXPECTED["matmul"][1][2] == sum(A[1][k] * B[k][2] for k in range(device.SIZE))


@pytest.mark.parametrize("operation", EXPECTED)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda m: [[0.0] * len(row) for row in m], "only zeros"),
        (lambda m: [[value * 1.03 for value in row] for row in m], "is wrong"),
        (lambda m: [[m[0][0] + 0.03, *m[0][1:]], *m[1:]], "is wrong in 1 of"),
        (lambda m: [[math.nan, *m[0][1:]], *m[1:]], "is wrong in 1 of"),
        (lambda m: list(map(list, zip(*m, strict=True))), "is wrong"),
        (lambda m: m[1:], "another shape"),
    ],
)
def test_wrong_results_on_any_chip_fail(operation, spoil, cause):
    with pytest.raises(Failed, match=f"chip 1: {operation} .*{cause}"):
        device.compare(answer(lambda name, matrix: spoil(matrix) if name == operation else matrix), EXPECTED)


def test_a_silent_chip_fails():
    with pytest.raises(Failed, match="1 of 2 chips"):
        device.compare(answer(chips=1), EXPECTED)


def test_mesh_names():
    assert [mesh_shape(name) for name in (None, "p150x4", "BH-Galaxy", "2x4", "(1, 2)")] == [
        None,
        (1, 4),
        (8, 4),
        (2, 4),
        (1, 2),
    ]
    with pytest.raises(MissingOnHost, match="P15 is unknown"):
        mesh_shape("P15")


@pytest.mark.parametrize(
    ("output", "kind", "advice"),
    [
        ("Fabric Router Sync: Timeout", Failed, "TT_VISIBLE_DEVICES"),
        ("potential hang detected", Failed, "tt-smi -r N"),
        ("Read 0xffffffff over PCIe ID 0: the board should be reset.", Failed, "tt-smi -r N"),
        ("Firmware bundle version 18.2 on device 0 is older than the minimum compatible version", Failed, "tt-flash"),
        ("init_hugepage: no huge page mount found for hugepage_size: 1073741824.", Failed, "nodev /dev/hugepages-1G"),
        ("Waiting for lock", MissingOnHost, "busy"),
    ],
)
def test_a_hang_is_explained(output, kind, advice):
    def probe(*_, **__):
        raise ProbeFailed(
            "device", "open the mesh", SimpleNamespace(timed_out=True, ending="", tail=output, output=output)
        )

    with pytest.raises(kind) as caught:
        device.run(SimpleNamespace(probe=probe), {}, None)
    assert advice in f"{caught.value} {caught.value.next_step}"


def ttnn_wheel(folder):
    return write_wheel(folder / "wheelhouse", TTNN, name="ttnn", tag=PURE)


FIRMWARE = "sys/class/tenstorrent/tenstorrent!0/tt_fw_bundle_ver"
MOUNT = "proc /proc proc rw 0 0\nnodev /dev/hugepages-1G hugetlbfs rw,relatime,mode=777,pagesize=1024M 0 0\n"
POOL = "sys/kernel/mm/hugepages/hugepages-1048576kB"
HUGEPAGES = {f"{PCI}/iommu_group/type": "identity", f"{POOL}/nr_hugepages": "1", f"{POOL}/free_hugepages": "1"}


@pytest.mark.parametrize(
    ("changes", "lacks"),
    [
        ({}, {}),
        ({**HUGEPAGES, "proc/mounts": MOUNT}, {}),
        ({**HUGEPAGES, "dev/hugepages-1G/x": ""}, {"memory": "nodev /dev/hugepages-1G"}),
        ({**HUGEPAGES, "proc/mounts": MOUNT.replace("nodev", "none")}, {"memory": "nodev /dev/hugepages-1G"}),
        ({FIRMWARE: "18.4.0.0"}, {"firmware": "older than 18.5"}),
        ({f"{PCI}/vendor": "0x10de", "dev/tenstorrent/0": None}, {"card": "no card"}),
        ({"sys/module/tenstorrent/version": None, "dev/tenstorrent/0": None}, {"driver": "modprobe"}),
        ({"sys/module/tenstorrent/version": "1.34"}, {"driver": "older than 2.0"}),
        ({"dev/tenstorrent/0": None}, {"driver": "--device /dev/tenstorrent"}),
        ({COMPILER: None}, {"SFPI": "releases/download/7.72.0/"}),
        ({COMPILER: HEALTHY[COMPILER].replace("7.72", "7.69")}, {}),
    ],
)
def test_doctor_names_each_lack_with_its_mend(box, changes, lacks):
    ttnn_wheel(box.root)
    write_files(box.root, {"mine/quick.toml": "recipe.ttnn.compile.libraries = []"})  # or CMake is asked each time
    rows = box.json("doctor", "--recipes=mine", "--root", made_up(box.root, changes).root)["checks"]
    found = {row["name"]: f"{row['found']} {row['mend']}" for row in rows if row["mend"] and row["purpose"] == "device"}
    assert found.keys() == lacks.keys() and all(text in found[name] for name, text in lacks.items())


@pytest.mark.parametrize(
    ("chip", "firmware", "blocks", "advised"),
    [
        ("0xb140", "18.10.0.0", False, ["tt-kmd", "firmware"]),
        ("0xb140", "19.8.1.0", False, ["tt-kmd"]),
        ("0x401e", "18.4.0.0", False, []),
        ("0x401e", "80.17.0.0", True, []),
        ("0x401e", "", False, []),
    ],
)
def test_firmware_is_judged_for_its_kind_of_chip(tmp_path, chip, firmware, blocks, advised):
    host = made_up(tmp_path, {f"{PCI}/device": chip, FIRMWARE: firmware})
    assert any(row.mend for row in host.diagnose()) == blocks
    assert [line.split()[3] for line in host.older_than_advised()] == advised


def test_a_mesh_of_another_kind_of_chip_is_not_run(tmp_path):
    for mesh in ("p150", "1x1", "TG"):
        device.require_architecture(mesh, made_up(tmp_path))
    with pytest.raises(MissingOnHost, match="N150 is of Wormhole chips"):
        device.require_architecture("N150", made_up(tmp_path))


def test_a_loaded_simulator_is_no_card_even_beside_an_open_device_file(tmp_path):
    host = made_up(tmp_path)
    files = [str(host.nodes()[0])]
    assert device.opened_cards(files, host, "ttnn") == "/dev/tenstorrent/0"
    with pytest.raises(Failed, match="not a card"):
        device.opened_cards([*files, "/opt/libttsim_bh.so"], host, "ttnn")


def test_a_card_that_cannot_be_opened_is_a_lack(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # root may open anything
    assert [row.name for row in made_up(tmp_path).diagnose() if row.mend] == ["permissions"]


def test_the_evidence_names_card_driver_and_firmware(tmp_path):
    assert HARDWARE.describe(made_up(tmp_path).root) == {
        "cards": ["p150a"],
        "driver": "2.5.0",
        "firmware": ["19.1.0.0"],
        "sfpi": "7.72.0",
    }


def test_missing_sfpi_or_a_busy_card_is_not_run(tmp_path, monkeypatch):
    smoke = SimpleNamespace(wheels={"ttnn": SimpleNamespace(path=ttnn_wheel(tmp_path))})
    with pytest.raises(MissingOnHost, match=r"SFPI 7\.72\.0.*curl"):
        device.require_card([wheel.path for wheel in smoke.wheels.values()], made_up(tmp_path, {COMPILER: None}))
    busy = made_up(tmp_path, {"proc/driver/tenstorrent/0/pids": "4242\n"}, cards=["p150a"] * 2)
    with pytest.raises(MissingOnHost, match="busy with process 4242"):
        device.require_card([wheel.path for wheel in smoke.wheels.values()], busy)
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "1")
    device.require_card([wheel.path for wheel in smoke.wheels.values()], busy)


@pytest.mark.parametrize(
    ("command", "users"),
    [
        ("/opt/venv/bin/python3\0/home/a/.local/bin/tt-smi\0", []),
        ("python\0-m\0tt_smi\0", []),
        ("/usr/bin/tt_telemetry_server\0--verbose\0", []),
        ("python3.12\0-u\0/venv/bin/vllm\0serve\0--api-key\0secret\0", ["7 (vllm)"]),
        ("python\0train.py\0tt-smi\0", ["7 (train.py)"]),
        ("tt-topology\0", ["7 (tt-topology)"]),
        (None, ["7 (not visible from here)"]),
    ],
)
def test_a_holder_is_named_and_a_monitor_is_passed_over(tmp_path, command, users):
    assert made_up(tmp_path, {"proc/driver/tenstorrent/0/pids": "7\n", "proc/7/cmdline": command}).users() == users


def test_devices_are_chosen_by_the_order_of_their_addresses(tmp_path):
    host = made_up(tmp_path, cards=["p150a"] * 2, buses=[0x41, 0x01])
    for visible, names in {"": ["1", "0"], "0": ["1"], "41:00.0": ["0"], "1, 0": ["0", "1"]}.items():
        assert [node.name for node in host.chosen_nodes(visible)] == names


class MadeUpChips:
    """Stands for a venv on a host with three cards of two chips, of which `together` open as one mesh."""

    site_packages = PROJECT
    request = SimpleNamespace(options=SimpleNamespace(timeout=60))

    def __init__(self, host, together, broken=None):
        self.files = [str(node) for node in host.nodes()]
        self.together = together
        self.broken = broken
        self.opened = []

    def probe(self, script, env, **_):
        name = env.get("TT_VISIBLE_DEVICES")
        self.opened.append(name)
        if not name and not self.together:
            raise ProbeFailed(
                "device", "open the mesh", SimpleNamespace(timed_out=False, ending="", tail="", output="")
            )
        count = 2 if name else self.together
        results = {operation: [matrix] * count for operation, matrix in EXPECTED.items()}
        if name and name == self.broken:
            results["add"][1] = A
        return {"devices": 2 if name else 6, "chips": count, "results": results, "files": self.files, "redirects": []}


@pytest.fixture
def three_cards(tmp_path, monkeypatch):
    monkeypatch.delenv("TT_VISIBLE_DEVICES", raising=False)
    return made_up(tmp_path, cards=["n300"] * 3)


def test_cabled_cards_are_tested_as_one_mesh(three_cards):
    venv = MadeUpChips(three_cards, together=6)
    assert str(device.try_host(venv, three_cards)) == "Tested 6 chips, as one mesh."
    assert "TT_VISIBLE_DEVICES" not in device.env_for_mesh(venv, three_cards, (1, 2))
    assert venv.opened == [None]


@pytest.mark.parametrize("together", [0, 2])
def test_uncabled_cards_are_tested_in_turn_and_a_small_mesh_gets_the_first(three_cards, together):
    venv = MadeUpChips(three_cards, together)
    tested = device.try_host(venv, three_cards)
    assert "6 chips, on the devices 0, 1, 2 in turn" in str(tested)
    assert bool(tested.warning) == (together == 0)
    assert device.env_for_mesh(venv, three_cards, (1, 2))["TT_VISIBLE_DEVICES"] == "0"
    assert venv.opened == [None, "0", "1", "2"]


def test_one_bad_card_fails_by_name_and_the_rest_are_still_tested(three_cards):
    venv = MadeUpChips(three_cards, together=2, broken="1")
    with pytest.raises(Failed, match="these failed: 1\ndevice 1: chip 1: add is wrong"):
        device.try_host(venv, three_cards)
    assert venv.opened[-1] == "2"


def test_the_plugin_gets_an_exact_name_or_a_tuple():
    typed = ["p150", "1x2", "(2,4)", "BHGLX", "p150X4"]
    assert list(map(name_for_plugin, typed)) == ["P150", "(1, 2)", "(2, 4)", "BH-Galaxy", "P150x4"]


def test_the_default_model_fits_the_mesh_or_there_is_none():
    assert "SmolLM2" in default_model("P150")
    for mesh in ("P300", "P150x4", "T3K", "2x4"):
        assert "Llama-3.2-1B" in default_model(mesh)
    for mesh in ("1x5", "TG", "1x0"):
        with pytest.raises(MissingOnHost, match="--model"):
            default_model(mesh)


def test_no_mock_or_simulator_setting_reaches_a_card(tmp_path, monkeypatch):
    for name in (
        "TT_METAL_MOCK_CLUSTER_DESC_PATH",
        "TT_METAL_SIMULATOR",
        "TT_METAL_RUNTIME_ROOT",
        "TT_VISIBLE_DEVICES",
    ):
        monkeypatch.setenv(name, "0")
    venv = SimpleNamespace(site_packages=tmp_path, request=SimpleNamespace(options=SimpleNamespace(timeout=60)))
    env = device.card_env(venv, made_up(tmp_path, cards=["p300c"]))
    assert {name for name in env if name.startswith("TT_")} == {
        "TT_VISIBLE_DEVICES",
        "TT_MESH_GRAPH_DESC_PATH",
        "TT_METAL_INSPECTOR_RPC",
        "TT_METAL_OPERATION_TIMEOUT_SECONDS",
    }
