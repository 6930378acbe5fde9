"""Probes share an import by forking, and only what ends well there is believed."""

import pytest

from support.sandbox import processes_in, write_files
from support.wheels import PURE, python_312, write_wheel
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.forked import Probe, run_and_fork
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions

SCRIPT = """
import atexit, ctypes, os, time

def main(step, code):
    import demo
    step("work")
    exec(code)
    return [demo.IMPORTED_BY, demo.marks, os.environ.get("COLOUR")]
"""
BAD_ENDS = {
    "raises": "1 / 0",
    "crashes": "ctypes.string_at(0)",
    "crashes at exit": "atexit.register(ctypes.string_at, 0)",
    "leaves without an answer": "os._exit(0)",
    "hangs": "time.sleep(900)",
}


@pytest.fixture(scope="module")
def small_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    wheel = write_wheel(folder, {"demo.py": "import os\nIMPORTED_BY = os.getpid()\nmarks = []"}, tag=PURE)
    write_files(folder, {"probe.py": SCRIPT})
    wheels = {"demo": WheelUnderTest(path=wheel)}
    options = SmokeOptions(timeout=3)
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


def probe(venv, code="", **env):
    return Probe(venv.request.scratch / "probe.py", env, {"code": code})


def test_forks_share_the_import_and_nothing_of_one_another(small_venv):
    others = {"a": probe(small_venv, "demo.marks.append('a')", COLOUR="blue"), "b": probe(small_venv)}
    first, answers = run_and_fork(small_venv, probe(small_venv, COLOUR="red"), others)
    importer = first[0]
    assert first == [importer, [], "red"]
    assert answers == {"a": [importer, ["a"], "blue"], "b": [importer, [], None]}


@pytest.mark.parametrize("end", BAD_ENDS)
def test_a_fork_that_ends_badly_has_no_answer_and_takes_no_other(small_venv, end):
    others = {"good": probe(small_venv), "bad": probe(small_venv, BAD_ENDS[end])}
    first, answers = run_and_fork(small_venv, probe(small_venv, COLOUR="red"), others)
    assert first[2] == "red" and list(answers) == ["good"]
    assert not processes_in(small_venv.request.scratch)


@pytest.mark.parametrize("end", ["raises", "crashes at exit"])
def test_forks_do_not_hide_a_failure_of_the_first_probe(small_venv, end):
    with pytest.raises(ProbeFailed):
        run_and_fork(small_venv, probe(small_venv, BAD_ENDS[end]), {"good": probe(small_venv)})


def test_a_plugin_that_does_not_survive_a_fork_passes_alone(toys):
    worker = "import os, vllm\nassert vllm.IMPORTED_BY == os.getpid()"
    toys.release_vllm("0.25.2", {"src/vllm/__init__.py": "import os\nIMPORTED_BY = os.getpid()"})
    write_files(toys.plugin, {"src/vllm_tt_plugin/worker.py": worker})
    build = ["build", "ttnn", "vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", "--up-to=import"]
    level = toys.json(*build, "--pin=vllm=0.25.2", "--allow-mismatch")["levels"][1]
    assert {check["name"]: check["status"] for check in level["checks"]}["the worker imports"] == "passed"
