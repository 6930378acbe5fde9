"""The level `simulator` without a simulator: its downloads, its error lines and its judgements.

A toy library answers for its chip and computes nothing. test_real_simulator.py runs real kernels.
"""

import hashlib
import json
import subprocess
import zipfile
from types import SimpleNamespace

import pytest

from support.sandbox import PROJECT, need, write_files
from support.servers import Quiet, serving, serving_folder
from support.sfpi import naming, packed, toolchain
from support.toys import TTNN
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed
from tt_wheels.smoke.request import TryAgain
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.simulator import downloads, operations, session

LIBRARY = """
void libttsim_init(void) {}
void libttsim_exit(void) {}
unsigned libttsim_pci_config_rd32(unsigned device, unsigned offset) { return CHIP << 16 | 0x1e52; }
"""
# It meets a limit of the simulator as soon as it opens a mesh there, and shows which compiler it was given.
TOY_TTNN = """
import os
def MeshShape(*shape): ...
def open_mesh_device(**options):
    folder = os.path.dirname(os.environ["TT_METAL_SIMULATOR"])
    compiler = os.listdir(os.environ["TT_METAL_RUNTIME_ROOT"] + "/runtime/sfpi/include")
    print("[7] ERROR: UnsupportedFunctionality:", open(folder + "/soc_descriptor.yaml").read(), *compiler, flush=True)
    os._exit(1)
"""
RELEASED = "releases/download/v1.2.3/libttsim_bh.so"
EXPECTED = operations.on_the_cpu()


def toy_library(file, chip="0xb140u"):
    need("gcc")
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", f"-DCHIP={chip}", "-xc", "-", "-o", file], input=LIBRARY, text=True, check=True)
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture
def released(toys):
    """A toy ttnn that names a toy simulator and a toy SFPI, which are on the toys' server."""
    toys.sha256 = toy_library(toys.root / RELEASED)
    archive = packed(toolchain(toys.root / "made/sfpi", "7.80.0", otherwise=": > program"), toys.root, "7.80.0")
    files = {
        "ttnn/__init__.py": TTNN["ttnn/__init__.py"] + TOY_TTNN,
        "ttnn/tt_metal/soc_descriptors/blackhole_140_arch.yaml": "blackhole",
        downloads.PIN_IN_THE_WHEEL: (
            f"ttsim_repo='{toys.server.url}'\nttsim_version='1.2.3'\nttsim_bh_so_hash='{toys.sha256}'\n"
        ),
        **naming(archive, toys.server.url, "7.80.0"),
    }
    toys.release_ttnn("0.90.0", files)
    toys.run("build", "ttnn", "--pin=tt-metal=0.90.0", "--no-smoke")
    return toys


def simulate(toys, *arguments):
    report = toys.json("smoke", "--simulate", *arguments, code=1)  # the toy ttnn has no mock
    level = next(level for level in report["levels"] if level["level"] == "simulator")
    assert level["status"] == "not run"
    return SimpleNamespace(reason=level["reason"], notes=level["notes"], report=report)


def test_the_library_and_sfpi_that_ttnn_names_are_downloaded_once_and_checked(released):
    library = released.root / RELEASED
    good = library.read_bytes()
    library.write_bytes(good + b"changed")
    refused = simulate(released)
    assert "is pinned" in refused.reason and "--simulator FILE" in refused.reason
    assert refused.report["conditions"] is None  # so a build tries again

    library.write_bytes(good)
    for _ in range(2):
        released.server.requests.clear()
        run = simulate(released)
        assert "beyond this simulator: UnsupportedFunctionality: blackhole sfpi.h" in run.reason
    assert not [path for path in released.server.requests if "releases/download" in path]
    assert run.report["host"]["simulator"] == f"ttsim 1.2.3, sha256 {released.sha256}"
    assert "not a card" in run.notes[0] and run.report["conditions"]


@pytest.mark.slow
def test_an_own_library_is_known_by_its_hash_and_must_fit_the_mesh(released):
    own = released.root / "own.so"
    own.write_text("no library")
    broken = simulate(released, "--simulator=own.so")
    assert "does not start on this host" in broken.reason
    conditions = set()
    for chip, reason in (("0x401eu", "simulates Wormhole"), ("0xb140u", "beyond this simulator")):
        sha256 = toy_library(own, chip)
        run = simulate(released, "--simulator=own.so")
        assert reason in run.reason and run.report["tested"] == {"simulator": f"sha256 {sha256}"}
        conditions.add(run.report["conditions"])
    assert len(conditions) == 2


def test_a_ttnn_without_a_pin_gets_the_release_that_its_checkout_names(tmp_path, monkeypatch):
    sha256 = hashlib.sha256(b"library").hexdigest()
    assets = [{"name": "libttsim_wh.so", "digest": None}, {"name": "libttsim_bh.so", "digest": f"sha256:{sha256}"}]
    write_files(tmp_path, {"v0.80.0": "v1.2.3\n", "api/v1.2.3": json.dumps({"assets": assets}), RELEASED: "library"})
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with serving_folder(tmp_path) as server:
        monkeypatch.setattr(downloads, "TAG_IN_THE_CHECKOUT", server.url + "/{ref}")
        monkeypatch.setattr(downloads, "RELEASE_API", server.url + "/api/{tag}")
        monkeypatch.setattr(downloads, "REPOSITORY", server.url)
        for _ in range(2):
            release = downloads.named_release(Runner(), tmp_path, "v0.80.0", "bh", tmp_path)
            file = downloads.library(Runner(), release, tmp_path)
            assert file.read_text() == "library"
            file.write_text("damaged")
        assert server.requests.count("/api/v1.2.3") == 1
        for ref, chip, cause in (("v0.80.0", "wh", "no libttsim_wh.so with a hash"), ("v9", "bh", "404")):
            with pytest.raises(TryAgain, match=cause):
                downloads.named_release(Runner(), tmp_path, ref, chip, tmp_path)


class GitHub(Quiet):
    """Its API refuses anonymous requests, and has moved the release to the other server."""

    def do_GET(self):
        login = self.headers.get("Authorization")
        if login == "Bearer right":
            self.answer({}, 301, Location=f"{self.server.other}/moved")
        elif login:
            self.answer({"message": "Bad credentials"}, 401)
        else:
            self.answer({"message": "API rate limit exceeded"}, 403, **{"X-RateLimit-Remaining": 0})


@pytest.mark.parametrize("variable", ["GH_TOKEN", "GITHUB_TOKEN"])
def test_a_token_lifts_githubs_limit_and_goes_to_no_other_server(tmp_path, monkeypatch, variable):
    asset = {"name": "libttsim_bh.so", "digest": f"sha256:{hashlib.sha256(b'library').hexdigest()}"}
    write_files(tmp_path, {"v0.80.0": "v1.2.3", "moved": json.dumps({"assets": [asset]}), RELEASED: "library"})
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    for name in ("GH_TOKEN", "GITHUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    runner = Runner(tmp_path / "log")

    def fetch():
        return downloads.library(runner, downloads.named_release(runner, tmp_path, "v0.80.0", "bh", tmp_path), tmp_path)

    with serving_folder(tmp_path) as files, serving(GitHub, other=files.url) as api:
        monkeypatch.setattr(downloads, "TAG_IN_THE_CHECKOUT", files.url + "/{ref}")
        monkeypatch.setattr(downloads, "RELEASE_API", api.url + "/{tag}")
        monkeypatch.setattr(downloads, "REPOSITORY", files.url)
        with pytest.raises(TryAgain, match=r"rate limit.*set GH_TOKEN"):
            fetch()
        monkeypatch.setenv(variable, "wrong")
        with pytest.raises(TryAgain, match="check the token"):
            fetch()
        monkeypatch.setenv(variable, "right\n")
        assert fetch().read_text() == "library"
    assert "/moved" in files.requests and not any(headers["Authorization"] for headers in files.headers)
    assert "right" not in (tmp_path / "log").read_text()


def test_the_mesh_chooses_the_machine():
    meshes = (None, "p150", "1x1", "n150", "n300", "1x2", "p300X2")
    suffixes = [session.MACHINES[session.simulated_mesh(mesh)].suffix for mesh in meshes]
    assert suffixes == ["bh", "bh", "bh", "wh", "wh_x2", "bh_x2", "bh_x4"]
    for mesh in ("T3K", "P100"):
        with pytest.raises(MissingOnHost, match="--mesh P150"):
            session.simulated_mesh(mesh)


def check_two_chips(spoil):
    def probe(script, env, parts, b):
        results = {"matmul": [device.on_the_cpu(part, b)["matmul"] for part in parts]}
        results["all_gather"] = [parts[0] + parts[1]] * 2
        return {**results, **spoil(results, parts)}

    venv = SimpleNamespace(probe=probe, request=SimpleNamespace(options=SimpleNamespace(simulator="own.so")))
    return operations.check_together(venv, {}, 2)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda right, parts: {"matmul": right["matmul"][:1] * 2}, "chip 1: matmul is wrong"),
        (lambda right, parts: {"matmul": right["matmul"][:1]}, "chip 1: matmul returned another shape"),
        (lambda right, parts: {"all_gather": [parts[1] + parts[0]] * 2}, "chip 0: all_gather is wrong"),
        (lambda right, parts: {"all_gather": [right["all_gather"][0], parts[1] * 2]}, "chip 1: all_gather is wrong"),
    ],
)
def test_a_wrong_chip_or_collective_fails_by_name(spoil, problem):
    assert "each of 2 chips" in check_two_chips(lambda *_: {})
    with pytest.raises(Failed, match=f"^{problem}"):
        check_two_chips(spoil)


def test_a_failure_of_fabric_says_that_an_own_library_may_be_the_cause():
    def die(*_):
        output = "[1] ERROR: NonContractualBehavior: unaligned addr=0x1616"
        raise ProbeFailed(
            "collective", "all_gather", SimpleNamespace(timed_out=False, ending="", tail="", output=output)
        )

    with pytest.raises(Failed) as caught:
        check_two_chips(die)
    assert "may fail sound wheels" in caught.value.next_step


def test_run_gives_several_chips_their_descriptor_beside_the_library(released):
    toy_library(released.root / "own.so")
    script = 'cat "$TT_METAL_MOCK_CLUSTER_DESC_PATH"; ls "${TT_METAL_SIMULATOR%/*}"; echo "asks for $MESH_DEVICE"'
    command = ["run", "--simulator=own.so", "--mesh=P300x2", "sh", "-c", script]
    output = released.start(*command, env={"MESH_DEVICE": "P150"}).communicate()[0]
    assert (PROJECT / "recipes/clusters/p300x2_simulated.yaml").read_text() in output
    assert output.endswith("cluster_descriptor.yaml\nlibttsim.so\nsoc_descriptor.yaml\nasks for P150\n")

    toy_library(released.root / "own.so", "(device ? 0xffffu : 0xb140u)")
    assert "too few chips, and a P300x2 needs libttsim_bh_x4.so" in released.run(*command, code=3)


def check_operations(folder, results, line=None):
    """Check these results, as if the simulator had given them and then ended with this line."""

    def probe(*_, **__):
        write_files(folder, {f"{name}.json": json.dumps(matrix) for name, matrix in results.items()})
        if line:
            raise ProbeFailed(
                "operations", "softmax", SimpleNamespace(timed_out=False, ending="", tail="", output=line)
            )

    return operations.check(SimpleNamespace(probe=probe, new_folder=lambda: folder), {})


@pytest.mark.parametrize(
    ("category", "kind"),
    [
        *[(name, Failed) for name in ("UndefinedBehavior", "NonContractualBehavior", "UnpredictableValueUsed")],
        *[(f"{name}Functionality", MissingOnHost) for name in ("Unsupported", "Unimplemented", "Untested")],
        *[(name, MissingOnHost) for name in ("AssertionFailure", "MissingSpecification")],
        *[(name, TryAgain) for name in ("SystemError", "ConfigurationError")],
    ],
)
def test_an_error_line_fails_only_if_it_blames_the_software(tmp_path, category, kind):
    with pytest.raises(kind, match=f"{category}: tensix_sfpgt: lreg_dest=9") as caught:
        check_operations(tmp_path, {}, f"info\n[23021] ERROR: {category}: tensix_sfpgt: lreg_dest=9\n")
    assert caught.type is kind


def test_a_ttnn_that_cannot_open_a_simulated_n300_has_not_failed(tmp_path):
    with pytest.raises(MissingOnHost, match="N300"):
        check_operations(tmp_path, {}, "RuntimeError: This method cannot be called before initializing TTDevice.")


def test_a_limit_of_the_simulator_does_not_hide_a_wrong_result_before_it(tmp_path):
    with pytest.raises(Failed, match=r"^add is wrong"):
        check_operations(tmp_path, {"add": operations.A}, "[1] ERROR: UnsupportedFunctionality: f")


@pytest.mark.parametrize("name", operations.TOLERANCES)
@pytest.mark.parametrize(
    "spoil", [lambda rows: rows[1:] + rows[:1], lambda rows: [[value * 1.2 for value in row] for row in rows]]
)
def test_each_tolerance_is_tight_enough_to_show_a_fault(tmp_path, name, spoil):
    assert name in check_operations(tmp_path, EXPECTED)
    with pytest.raises(Failed, match=f"^{name} is wrong"):
        check_operations(tmp_path, {**EXPECTED, name: spoil(EXPECTED[name])})


def test_a_long_value_of_serve_env_is_not_published(toys):
    variables = ["--serve-env=SPEED=5", "--serve-env=MINE=correct-horse", "--serve-env=MY_TOKEN=horse"]
    toys.run("build", "vllm", *variables)
    (file,) = toys.house.glob("evidence/*.json")
    assert json.loads(file.read_text())["tested"]["serve variables"].startswith("MINE MY_TOKEN SPEED=5 #")
    assert not [path for path in toys.house.rglob("*") if path.is_file() and b"horse" in path.read_bytes()]


@pytest.mark.parametrize(
    ("edited", "is_kept"),
    [("ttnn/core.py", True), ("ttnn/kernels/add.cpp", True), ("ttnn/build/lib/libtt_metal.so", False)],
)
def test_compiled_kernels_outlive_an_edit_to_a_source_but_not_to_a_binary(tmp_path, edited, is_kept):
    keys = []
    for text in ("old", "new"):
        files = {"ttnn/runtime/hw/noc.o": "", edited: text}
        with zipfile.ZipFile(write_wheel(tmp_path / text, files, name="ttnn", version=f"1+{text}", tag=PURE)) as wheel:
            wheel.extractall(tmp_path / text)
        keys.append(session.kernel_tools(SimpleNamespace(site_packages=tmp_path / text)))
    assert (keys[0] == keys[1]) == is_kept
