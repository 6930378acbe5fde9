"""What a rehearsal's result counts for, and how a failure is read from a server's log."""

import json
import shutil
from types import SimpleNamespace

import pytest

from support.sandbox import write_files
from support.wheels import PURE, write_wheel
from tt_wheels.errors import Failed
from tt_wheels.tenstorrent.serving import bench, rehearsal
from tt_wheels.tenstorrent.serving.server_log import explain


def test_a_failed_rehearsal_stops_every_command(full_set):
    write_files(full_set.recipes, {"checks/test_rehearsal.py": "def test_it(): assert False"})
    write_wheel(full_set.root / "plain", {"demo.py": ""}, tag=PURE)
    full_set.run("smoke", "plain", code=1)

    (file,) = full_set.house.glob("evidence/*.json")
    stored = json.loads(file.read_text())
    assert [level["level"] for level in stored["levels"]][3:] == ["rehearsal", "simulator", "device", "serve"]
    stored["levels"][3] |= {"status": "failed", "checks": [{"name": "tokens", "status": "failed", "reason": "odd"}]}
    file.write_text(json.dumps(stored))
    shutil.rmtree(full_set.recipes / "checks")
    full_set.run("verify", code=1)
    assert "FAILED at rehearsal" in full_set.run("build", "--up-to=import", code=1)
    full_set.run("publish", "--folder=site", "--allow-private-index", "--require=import", code=1)
    assert not (full_set.root / "site").exists()


def test_a_host_fault_in_the_rehearsal_exits_3(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    check = "from tt_wheels.errors import HostFault\ndef test_it(): raise HostFault('no port is free')"
    write_files(box.root, {"own/checks/test_rehearsal.py": check})
    box.run("smoke", "--recipes=own", code=3)


def test_a_required_rehearsal_that_is_not_run_exits_3(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    box.run("smoke", "--require=import", "--require=rehearsal", code=3)
    box.run("smoke", "--require=rehearsal", "--up-to=mock", code=2)


def test_a_worker_that_does_not_import_fails_import(toys):
    write_files(toys.plugin, {"src/vllm_tt_plugin/worker.py": "from vllm import WorkerBase\n"})
    output = toys.run("build", "ttnn", "vllm", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin", code=1)
    assert "cannot import name 'WorkerBase'" in output and "(at vllm_tt_plugin/worker.py:1)" in output
    assert not list(toys.house.glob("*.whl"))


def test_an_architecture_that_raises_or_crashes_only_warns(full_set):
    registry = """
from types import SimpleNamespace as Entry
class ModelRegistry:
    models = {name: Entry(module_name=f"models.common.{name}", class_name="Model") for name in ("a", "b", "c")}
"""
    full_set.release_vllm(
        "0.25.2", {"src/vllm/__init__.py": registry, "src/vllm/plugins.py": "load_general_plugins = int"}
    )
    adapters = {"a.py": "import ctypes; ctypes.string_at(0)", "b.py": "import absent", "c.py": "class Model: ..."}
    write_files(full_set.metal / "models/common", adapters)
    sources = ["--source=vllm-tt-plugin=plugin", "--source=tt-metal-models=tt-metal"]
    level = full_set.json("build", "--pin=vllm=0.25.2", "--allow-mismatch", *sources, "--up-to=import")["levels"][1]
    assert level["status"] == "passed" and level["notes"] == ["Architectures that import: c."]
    assert "SIGSEGV" in level["warnings"][0] and "'absent' (at models/common/b.py:1)" in level["warnings"][1]


def test_the_mock_for_a_mesh():
    meshes = {None: "p150", "n300": "n300", "P150x2": "p300", "(1, 4)": "p150x4", "T3K": "p150"}
    assert {mesh: rehearsal.cluster_for(mesh) for mesh in meshes} == meshes


def test_a_mocks_answer_is_told_from_a_wrong_one():
    assert all(map(bench.is_one_token_repeated, ["t0 " * 32, "!" * 32, ""]))
    assert not any(map(bench.is_one_token_repeated, ["Paris", "Lyon.", "Hmm, let me think", None]))


def logged(prefix, *frames, error):
    lines = ["Traceback (most recent call last):"]
    for file in frames:
        lines += [f'  File "/v/site-packages/{file}", line 7, in run', "    call()"]
    return "".join(f"{prefix}{line}\n" for line in [*lines, *error.splitlines()])


API, ENGINE = "(APIServer pid=1) ", "\x1b[0;36m(EngineCore pid=2)\x1b[0;0m ERROR 12-25 10:00:00 [core.py:9] "
DEAD = logged(API, "vllm/api.py", error="vllm.v1.engine.exceptions.EngineDeadError: see above")
LOGS = {
    "a warning's traceback comes first": (
        logged("(EngineCore pid=2) WARNING 12-25 10:00:00 [a.py:1] ", "vllm/api.py", error="OSError: harmless")
        + DEAD
        + logged(
            ENGINE, "vllm/api.py", "models/a.py", "ttnn/b.py", error="RuntimeError: TT_FATAL\ninfo:\nbad k\nbacktrace:"
        ),
        "RuntimeError: TT_FATAL info: bad k (at ttnn/b.py:7, in run)",
        "ttnn 1 and tt-metal-models 1",
    ),
    "an error was handled first": (
        logged(ENGINE, "vllm/api.py", error="KeyError: 1\n\nDuring handling of the above exception, another:")
        + logged(ENGINE, "models/a.py", error="ImportError: cannot import name 'X' from 'vllm.api'"),
        "ImportError: cannot import name 'X' from 'vllm.api' (at models/a.py:7, in run)",
        "tt-metal-models 1 and vllm 1",
    ),
    "the adapter refuses what its caller takes for a prefill": (
        logged(ENGINE, "vllm/api.py", "models/a.py", error="AssertionError: a prefill must start at a page") + DEAD,
        "AssertionError: a prefill must start at a page (at models/a.py:7, in run)",
        "tt-metal-models 1 and vllm 1",
    ),
    "the registry's subprocess failed": (
        logged(API, "vllm/api.py", error="subprocess.CalledProcessError: 1")
        + logged(API, "vllm/api.py", error="RuntimeError: Error raised in subprocess:")
        + logged(API, "models/a.py", error="AttributeError: module 'ttnn' has no attribute 'old'"),
        "AttributeError: module 'ttnn' has no attribute 'old' (at models/a.py:7, in run)",
        "tt-metal-models 1 and ttnn 1",
    ),
}


@pytest.mark.parametrize("case", LOGS)
def test_the_cause_is_found_among_the_symptoms(tmp_path, case):
    log, cause, wheels = LOGS[case]
    files = {"vllm": "vllm/api.py", "tt-metal-models": "models/a.py", "ttnn": "ttnn/b.py"}
    built = {
        name: SimpleNamespace(path=write_wheel(tmp_path, {file: ""}, name=name.replace("-", "_"), tag=PURE))
        for name, file in files.items()
    }
    venv = SimpleNamespace(request=SimpleNamespace(wheels=built), versions=lambda: dict.fromkeys(files, 1), root_of=str)
    failure = explain(Failed("answered 500"), log, venv, hung=False)
    assert str(failure) == f"{cause}\nanswered 500" and wheels in failure.next_step
    assert explain(Failed("answered 500"), DEAD, venv, hung=False) is None
