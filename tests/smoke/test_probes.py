"""Each probe has a process of its own, and only one that ends well is believed."""

import pytest

from support.sandbox import processes_in, write_files
from support.wheels import PURE, python_312, write_wheel
from tt_wheels.errors import OwnBug
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions

SCRIPT = """
import atexit, ctypes, os, time, types

def main(step, code):
    import demo
    step("work")
    exec(compile(code, __file__, "exec"))
"""
BAD_ENDS = {
    "1 / 0": "exited with 1, at: work",
    "ctypes.string_at(0)": "killed by SIGSEGV",
    "atexit.register(ctypes.string_at, 0)": "killed by SIGSEGV",
    "os._exit(0)": "exited with 0, at: work",
    "time.sleep(900)": "hung: it passed its deadline and was killed, at: work",
}


@pytest.fixture(scope="module")
def small_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    wheel = write_wheel(folder, {"demo.py": "def mistake(): absent"}, tag=PURE)
    write_files(folder, {"probe.py": SCRIPT})
    wheels = {"demo": WheelUnderTest(path=wheel)}
    options = SmokeOptions(timeout=2)
    venv = Venv(
        SmokeRequest(
            wheels=wheels, lock=None, python=python_312(), scratch=folder, logs=folder, options=options, env={}
        )
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TT_WHEELS_CACHE", str(folder / "cache"))
        patch.setenv("UV_CACHE_DIR", str(folder / "uv"))
        venv.install()
    return venv


def probe(venv, code):
    return venv.probe(venv.request.scratch / "probe.py", code=code)


@pytest.mark.parametrize("code", BAD_ENDS)
def test_a_probe_that_ends_badly_fails_and_leaves_nothing_running(small_venv, code):
    with pytest.raises(ProbeFailed, match=BAD_ENDS[code]):
        probe(small_venv, code)
    assert not processes_in(small_venv.request.scratch)


def test_a_mistake_in_the_probe_is_our_bug_and_the_same_in_a_wheel_is_not(small_venv):
    with pytest.raises(OwnBug, match="NameError"):
        probe(small_venv, "mistake")
    for code in ("demo.mistake()", "demo.absent"):
        with pytest.raises(ProbeFailed):
            probe(small_venv, code)


def test_our_own_bug_exits_1_and_is_no_failure_of_the_wheels(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    check = (
        f"import pathlib\ndef test_it(venv): venv.probe(pathlib.Path({str(box.root / 'probe.py')!r}), code='mistake')"
    )
    write_files(box.root, {"probe.py": SCRIPT, "own/checks/test_import.py": check})
    level = box.json("smoke", "--recipes=own", code=1)["levels"][1]
    assert (level["status"], level["cause"]) == ("not run", "tt-wheels")


def test_an_import_cycle_that_breaks_only_in_the_order_of_a_server_fails(toys):
    files = {
        "src/vllm_tt_plugin/worker.py": "from vllm_tt_plugin.config import SIZE\nclass Worker: ...",
        "src/vllm_tt_plugin/config.py": "SIZE = 1\nfrom vllm_tt_plugin.worker import Worker",
    }
    write_files(toys.plugin, files)
    toys.add_recipes('[recipe.vllm-tt-plugin]\nimports = ["vllm_tt_plugin.config"]')
    build = ["build", "ttnn", "vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", "--up-to=import"]
    output = toys.run(*build, code=1)
    assert "the worker imports: " in output and "circular import" in output and "modules import: " not in output
