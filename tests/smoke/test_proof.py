"""What proves a level, what fails it, and what is the fault of the host."""

import json
import shutil

import pytest

from support.cards import COMPUTING_TTNN, checks_on, made_up, ttnn_that_opens
from support.sandbox import CLOSED_PORT, write_files
from support.toys import GREETING_PATCH
from support.wheels import PURE, write_wheel

PASSES = "def test_it(venv): assert venv.python.exists()"


def level(report, name):
    return next(each for each in report["levels"] if each["level"] == name)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["ttnn", "vllm"])
def test_an_own_check_proves_no_level_that_we_have_checks_for(toys, recipe):
    names = ["rehearsal", "simulator", "device", "serve"]
    write_files(toys.recipes, {f"checks/test_{name}.py": PASSES for name in names})
    report = toys.json("build", recipe, code=1 if recipe == "ttnn" else 0)  # the toy ttnn has no mock
    for name in names:
        assert level(report, name)["status"] == "not run"
        (own,) = [check for check in level(report, name)["checks"] if check["name"] == "it"]
        assert (own["status"], own["proves"]) == ("passed", False)


def test_a_host_with_one_chip_passes_device_and_an_own_skip_does_not_hold_it_back(box):
    host = made_up(box.root)
    write_wheel(box.house, ttnn_that_opens(host), name="ttnn", tag=PURE)
    write_files(box.root, {"own/a.toml": "recipe.ttnn.imports = ['ttnn']", **checks_on(host)})
    result = level(box.json("smoke", "--recipes=own", code=1), "device")  # the toy ttnn has no mock
    assert result["status"] == "passed"
    assert [check["status"] for check in result["checks"]] == ["passed", "not run", "not run"]
    assert "ttnn opened /dev/tenstorrent/0." in result["notes"]


@pytest.mark.parametrize("cause", ["opened no file in /dev/tenstorrent", "set TT_METAL_SIMULATOR"])
def test_right_numbers_that_no_card_computed_fail_device(box, cause):
    host = made_up(box.root)
    files = COMPUTING_TTNN
    if "SIMULATOR" in cause:
        files = {**ttnn_that_opens(host), "a.pth": "import os; os.environ['TT_METAL_SIMULATOR'] = '/a/library.so'"}
    write_wheel(box.house, files, name="ttnn", tag=PURE)
    write_files(box.root, {"own/a.toml": "recipe.ttnn.imports = ['ttnn']", **checks_on(host)})
    result = level(box.json("smoke", "--recipes=own", code=1), "device")
    assert result["status"] == "failed" and cause in result["reason"]


@pytest.mark.parametrize(
    "ending",
    ["ctypes.CDLL(None).exit(1)", "os._exit(0)", "os.abort()", "pytest.exit('bye', 0)", "os.kill(os.getpid(), 9)"],
)
def test_a_check_that_ends_the_process_fails_its_level_until_it_passes(box, ending):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    write_files(box.root, {"own/checks/test_import.py": f"import ctypes, os, pytest\ndef test_it(): {ending}"})
    assert level(box.json("smoke", "--recipes=own", code=1), "import")["status"] == "failed"


def test_a_conftest_cannot_make_our_checks_vanish(box):
    write_wheel(box.house, {"demo.py": "1 / 0"}, tag=PURE)
    hook = "def pytest_collection_modifyitems(items): items[:] = [i for i in items if 'modules' not in i.name]"
    write_files(box.root, {"own/checks/test_import.py": PASSES, "own/checks/conftest.py": hook})
    assert level(box.json("smoke", "--recipes=own", code=1), "import")["status"] == "failed"


def test_a_file_without_a_check_is_named(box):
    write_wheel(box.house, {"demo.py": ""}, tag=PURE)
    write_files(box.root, {"own/checks/test_import.py": "def check_it(): assert False"})
    assert f"warning: {box.root}/own/checks/test_import.py has no check" in box.run("smoke", "--recipes=own")


def test_import_is_not_run_if_no_module_is_tried(box):
    write_wheel(box.house, {"data/table.csv": ""}, tag=PURE)
    assert level(box.json("smoke", "--require=import", code=3), "import")["status"] == "not run"


def test_a_smoke_test_that_cannot_install_exits_3_and_blames_no_wheel(toys):
    write_wheel(toys.house, {"demo.py": ""}, tag=PURE, requires=["pandas"])
    report = toys.json("smoke", env={"UV_DEFAULT_INDEX": f"http://127.0.0.1:{CLOSED_PORT}"}, code=3)
    assert {each["status"] for each in report["levels"]} == {"not run"}


@pytest.mark.slow
def test_uvs_link_mode_works_and_its_damaged_cache_is_a_hint_on_a_failure(toys):
    toys.env["UV_DEFAULT_INDEX"] = toys.index.as_uri()  # the server forbids caching
    toys.run("build", "ttnn", "--up-to=import", env={"UV_LINK_MODE": "symlink"})
    for copy in toys.root.glob("uv/archive-*/*/pandas.py"):
        copy.write_text("cut sho")
    assert "uv cache clean pandas" in toys.run("smoke", "--up-to=import", code=1)
    assert level(toys.json("verify", code=1), "import")["status"] == "failed"


@pytest.mark.slow
def test_a_failure_of_the_delivered_wheels_in_a_build_is_kept(toys):
    toys.run("build", "vllm")
    write_files(toys.recipes, {"checks/test_import.py": "def test_it(): assert False"})
    toys.run("build", "vllm", code=1)
    shutil.rmtree(toys.recipes / "checks")
    toys.run("build", "vllm", code=1)
    (file,) = level(toys.json("verify", code=1), "import")["failed_in"]
    assert file in toys.run("verify", code=1)
    (toys.house / file).unlink()
    toys.run("build", "vllm")


@pytest.mark.slow
def test_a_changed_helper_behind_a_link_runs_the_checks_again(toys):
    write_files(toys.root, {"elsewhere/limits.py": "IS_GOOD = True"})
    write_files(
        toys.recipes, {"checks/test_import.py": "from helpers import limits\ndef test_it(): assert limits.IS_GOOD"}
    )
    (toys.recipes / "checks/helpers").symlink_to(toys.root / "elsewhere")
    toys.run("build", "vllm")
    write_files(toys.root, {"elsewhere/limits.py": "IS_GOOD = False"})
    toys.run("build", "vllm", code=1)


def test_a_failure_leads_with_what_has_changed_since_the_last_pass(full_set):
    before = full_set.record("vllm")["version"]
    full_set.add_patch("vllm", "0002.patch", GREETING_PATCH.replace("'patched'", "1 / 0"))
    lines = full_set.run("build", "--up-to=import", code=1).partition("error: ")[2].splitlines()
    assert f"this has changed: vllm (from {before} to 0.25.1+empty." in lines[1]
    assert "ttnn" not in lines[1] and "stack" not in lines[1]


def test_a_failed_rehearsal_comes_last_and_no_serve_command_is_given(full_set):
    assert "vllm serve" in full_set.run("build", "--up-to=import")
    (file,) = full_set.house.glob("evidence/*.json")
    run = json.loads(file.read_text())
    level(run, "rehearsal").update(
        status="failed", checks=[{"name": "serves", "status": "failed", "reason": "it died"}]
    )
    file.write_text(json.dumps(run))

    process = full_set.start("build", "--no-smoke")
    report, warnings = process.communicate()
    assert process.returncode == 0 and "vllm serve" not in report
    assert "it died" in "".join(warnings.splitlines()[-3:])
    full_set.run("index", "-o", "site")
    assert "vllm serve" not in (full_set.root / "site/index.html").read_text()


def test_a_level_of_a_later_release_is_passed_over(full_set):
    (file,) = full_set.house.glob("evidence/*.json")
    run = json.loads(file.read_text())
    run["levels"].append({"level": "quantum", "status": "entangled"})
    file.write_text(json.dumps(run))
    assert level(full_set.json("verify"), "import")["status"] == "passed"


def test_old_evidence_in_which_only_an_own_check_met_no_card_proves_nothing(full_set):
    (file,) = full_set.house.glob("evidence/*.json")
    run = json.loads(file.read_text())
    checks = [
        {"name": "add and matmul on every chip", "status": "not run", "reason": "no card"},
        {"name": "python is there", "status": "passed", "reason": ""},
    ]
    level(run, "device").update(status="passed", reason="", checks=checks)
    del run["host_name"]
    file.write_text(json.dumps(run))
    assert level(full_set.json("verify"), "device")["status"] == "not run"
