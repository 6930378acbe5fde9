"""What makes a smoke test fail, and what it records."""

import json
import sys
from xml.etree import ElementTree

import pytest

from support.sandbox import CLOSED_PORT, processes_in, write_files
from support.servers import serving_model
from support.toys import TTNN
from support.wheels import PURE, gcc, write_wheel
from tt_wheels.errors import Failed
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent.serving.server import started
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.next_steps import next_steps

LOADS = "import ctypes, os\nfor name in {}: ctypes.CDLL(os.path.join(os.path.dirname(__file__), name))\n"


def levels(report):
    return {level["level"]: (level["status"], level["reason"]) for level in report["levels"]}


def test_a_plain_folder_gets_the_checks_that_fit_and_evidence(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    report = box.json("smoke")
    assert levels(report)["import"] == ("passed", "") and levels(report)["mock"] == (
        "not run",
        "no check fits these wheels",
    )
    (stored,) = box.house.glob("evidence/*.json")
    assert list(json.loads(stored.read_text())["wheels"]) == ["demo-1.0-py3-none-any.whl"]
    junit = ElementTree.parse(stored.with_suffix(".xml"))
    assert len(junit.findall("testsuite")) == 7 and len(junit.findall(".//skipped")) == 5
    assert {"cards", "driver", "firmware"} < {item.get("name") for item in junit.iter("property")}
    box.run("smoke", "--require=mock", code=3)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV (Segmentation fault), at: import demo"),
        ("import time; time.sleep(600)", "hung: it passed its deadline and was killed, at: import demo"),
        ("import os; os._exit(0)", "exited with 0, at: import demo"),
        ("import only_on_pythonpath", "No module named 'only_on_pythonpath'"),
        ("try: 1 / 0\nexcept Exception as inner: raise ImportError('vague') from inner", "ZeroDivisionError"),
        ("open(__file__ + '.log', 'w')", "wrote into site-packages: demo.py.log"),
        ("raise OSError('\\x1b[2J\\0<&')", "OSError"),
    ],
)
def test_a_bad_import_fails_with_its_cause(box, code, cause):
    write_wheel(box.house, {"demo.py": code}, tag=PURE)
    write_files(box.root, {"only_on_pythonpath.py": ""})
    if "pythonpath" in code:
        box.env["PYTHONPATH"] = str(box.root)
    output = box.run("smoke", f"--timeout={10 if 'sleep' in code else 300}", code=1)
    assert cause in output and "\x1b" not in output and not processes_in(box.cache)
    assert ElementTree.parse(next(box.house.glob("evidence/*.xml"))).find(".//failure") is not None


def test_a_library_from_outside_the_venv_fails(box):
    library = gcc(box.root / "tree/libdep.so", "")
    files = {
        "demo/__init__.py": LOADS.format(["a.so"]),
        "demo/a.so": gcc(box.root / "a.so", "", needs=[library], rpath=library.parent),
    }
    write_wheel(box.house, files)
    assert f"a.so loads libdep.so from outside the venv: {library}" in box.run("smoke", code=1)
    write_wheel(box.house, {**files, "demo/a.so": gcc(box.root / "a.so", "", needs=[library])})
    assert "libdep.so: cannot open" in box.run("smoke", env={"LD_LIBRARY_PATH": str(library.parent)}, code=1)


def test_a_library_that_is_loaded_twice_fails(box):
    library = gcc(box.root / "libdep.so", "")
    files = {
        "demo/libdep.so": library,
        "demo/copy/libdep.so": library,
        "demo/a.so": gcc(box.root / "a.so", "", needs=[library], rpath="$ORIGIN"),
    }
    write_wheel(box.house, {**files, "demo/__init__.py": LOADS.format(["a.so", "copy/libdep.so"])})
    assert "libdep.so is loaded from" in box.run("smoke", code=1)


def test_cpu_torch_beside_a_default_torchvision_fails(box):
    for name, version in (("torch", "2.11.0+cpu"), ("torchvision", "0.26.0")):
        write_wheel(box.house, {}, name=name, version=version, tag=PURE)
    report = box.json("smoke", code=1)
    assert "of different builds" in levels(report)["install"][1] and levels(report)["import"] == (
        "not run",
        "install failed",
    )


def test_a_plugin_without_its_entry_point_fails(toys):
    (toys.plugin / "entry_points.txt").unlink()
    toys.build("ttnn", "vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin")
    assert "vLLM chose UnspecifiedPlatform, not TTPlatform: the entry point `tt`" in toys.run("smoke", code=1)


@pytest.mark.slow
def test_the_models_adapter_shows_its_inner_error_once_vllm_is_in_the_set(toys):
    write_files(toys.metal, {"models/common/naming.py": "import absent\n"})
    output = toys.run("build", "ttnn", "tt-metal-models", "--source=tt-metal-models=tt-metal", "--up-to=import")
    assert "the modules of tt-metal-models were not tried: they need vllm" in output
    assert "No module named 'absent' (at models/common/naming.py:1)" in toys.run("build", "vllm", code=1)


def test_a_ttnn_that_computes_wrongly_fails(toys):
    write_wheel(
        toys.house,
        {"ttnn/__init__.py": TTNN["ttnn/__init__.py"].replace("[0] for", "[0] + 1 for")},
        name="ttnn",
        tag=PURE,
        requires=["pandas"],
    )
    assert "not 3.140625" in toys.run("smoke", code=1)


def test_the_smoke_test_installs_what_is_locked(toys):
    toys.build("ttnn")
    toys.release(
        write_wheel(
            toys.root / "files",
            {"pandas.py": "raise ImportError('built for numpy 2')"},
            name="pandas",
            version="3.0",
            tag=PURE,
        )
    )
    toys.run("smoke", "--up-to=import")
    (toys.house / "manifest.json").unlink()
    assert "pandas does not import: ImportError: built for numpy 2" in toys.run("smoke", code=1)


def test_two_versions_of_one_wheel_are_refused(box):
    for version in "12":
        write_wheel(box.house, {}, version=version, tag=PURE)
    assert "holds both" in box.run("smoke", code=2)


def test_a_url_is_recorded_as_no_proof_of_the_wheels(full_set):
    with serving_model() as server:
        report = full_set.json("smoke", "--url", f"{server.url}/v1/")
    assert levels(report)["serve"] == ("passed", "") and report["wheels"] == {}
    assert {"/health", "/v1/models", "/v1/completions", "/v1/chat/completions"} == set(server.requests)
    assert levels(full_set.json("verify"))["serve"][0] == "not run"


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"text": "Lyon."}, "came back as 'Lyon.'"),
        ({"refusals": {"/v1/models": (401, {})}}, "answered 401: the server wants an API key"),
        (
            {"refusals": {"/v1/chat/completions": (400, {"message": "no default chat template"})}},
            "has no chat template",
        ),
        ({"refusals": {"/v1/completions": (200, b"<html>")}}, "did not answer as OpenAI's API does"),
        ({"refusals": {"/health": (503, {})}}, "/health answered 503"),
    ],
)
def test_a_bad_server_is_named(box, state, cause):
    with serving_model(**state) as server:
        assert cause in box.run("smoke", "--url", server.url, code=1)


def test_a_dead_server_is_named(box):
    assert "no server answers" in box.run("smoke", "--url", f"http://127.0.0.1:{CLOSED_PORT}", code=1)


def test_a_started_server_is_stopped_whatever_happens(tmp_path):
    serves = "import sys, http.server as h; h.test(h.SimpleHTTPRequestHandler, bind=sys.argv[2], port=sys.argv[4])"
    write_files(tmp_path, {"health": ""})
    with pytest.raises(ZeroDivisionError), started(Runner(), [sys.executable, "-c", serves], {}, tmp_path, 60):
        assert processes_in(tmp_path)
        raise ZeroDivisionError
    for code, timeout, cause in (
        ("raise SystemExit(7)", 60, "exited with 7"),
        ("import time; time.sleep(600)", 1, "deadline"),
    ):
        with pytest.raises(Failed, match=cause), started(Runner(), [sys.executable, "-c", code], {}, tmp_path, timeout):
            pass
    assert not processes_in(tmp_path)


def test_the_glibc_that_the_host_needs_counts_the_locked_dependencies(full_set):
    lock = full_set.house / "pylock.toml"
    files = ["manylinux_2_31_x86_64", "manylinux_2_39_x86_64", "musllinux_1_2_x86_64"]
    wheels = ", ".join(f'{{ url = "http://127.0.0.1/a-1-py3-none-{tag}.whl" }}' for tag in files)
    lock.write_text(f'{lock.read_text()}\n[[packages]]\nname = "a"\nwheels = [{wheels}]\n')
    needs = next_steps(full_set.house, Wheelhouse(full_set.house).manifest()).host_needs
    assert "Linux on x86_64, with glibc 2.31 or later" in needs


STUB = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"


def test_a_wheel_in_a_namespace_package_is_imported(box):
    broken = {
        "a": {"plain/a/__init__.py": "import absent_a"},
        "b": {"plain/deep/b.py": "import absent_b"},
        "c": {"stubbed/__init__.py": STUB, "stubbed/c/__init__.py": "import absent_c"},
    }
    files = {"plain/d/__init__.py": "", "plain/d/optional.py": "import absent", "tests/test_d.py": "import absent"}
    write_wheel(box.house, files, name="d", tag=PURE)
    assert levels(box.json("smoke"))["import"][0] == "passed"
    for name, files in broken.items():
        write_wheel(box.house, files, name=name, tag=PURE)
    output = box.run("smoke", code=1)
    assert all(f"absent_{name}" in output for name in broken)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["set", "index"])
def test_two_wheels_with_different_code_at_one_path_fail(toys, place):
    def write(name, setting, folder, **options):
        files = {"common/settings.py": setting, "common/__init__.py": f"# {name}\n{STUB}", "README.md": name}
        return write_wheel(folder, files, name=name, tag=PURE, **options)

    other = write("other", "A = 1", toys.house if place == "set" else toys.root / "files")
    if place == "index":
        toys.release(other)
    write("demo", "A = 1", toys.house, requires=["other"])
    toys.run("smoke")
    write("demo", "A = 2", toys.house, requires=["other"])
    status, reason = levels(toys.json("smoke", code=1))["install"]
    assert status == "failed" and "demo and other" in reason and "common/settings.py" in reason
