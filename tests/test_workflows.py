"""What actionlint and zizmor cannot know of the workflows."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from support.sandbox import PROJECT, write_files
from support.wheels import SCRIPTS

WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in PROJECT.glob(".github/workflows/*.yml")}


def test_no_pull_request_reaches_a_self_hosted_runner():
    for workflow in WORKFLOWS.values():
        assert workflow["permissions"] == {}
        if any(not str(job["runs-on"]).startswith("ubuntu-") for job in workflow["jobs"].values()):
            assert set(workflow[True]) == {"push", "workflow_dispatch"}  # YAML reads `on` as true


def run_job(toys, job, variables):
    """Run a job's steps in a new checkout. Of the actions, only those that carry artifacts are played."""
    launcher = f'#!/bin/sh\nexec "{sys.executable}" -m nox --no-venv --no-install "$@"\n'
    checkout = write_files(toys.root / "checkouts" / job, {"nox": launcher})
    (checkout / "nox").chmod(0o755)
    for name in ("noxfile.py", "pyproject.toml"):
        shutil.copy(PROJECT / name, checkout)
    for step in WORKFLOWS["release"]["jobs"][job]["steps"]:
        if "github-hosted" in step.get("if", ""):
            continue
        if "run" in step:
            env = {**toys.env, **{name: variables.get(name, "") for name in step.get("env", {})}}
            done = subprocess.run(["bash", "-ec", step["run"]], cwd=checkout, env=env, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(done.stdout + done.stderr)
        elif direction := re.match(r"actions/(up|down)load-artifact", step["uses"]):
            ends = [checkout / step["with"]["path"], toys.root / "artifacts" / step["with"]["name"]]
            shutil.copytree(
                *ends[:: 1 if direction[1] == "up" else -1], ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
            )


@pytest.mark.slow
def test_the_release_steps_run_in_order_and_publish_the_built_bytes(toys):
    toys.reach_github()
    # Toys have no mock cluster, and their index is a private one.
    toys.env |= {"TT_WHEELS_UP_TO": "import", "TT_WHEELS_ALLOW_PRIVATE_INDEX": "1", "CI": "true"}
    toys.env |= {"PATH": f"{SCRIPTS}:{toys.env['PATH']}", "GITHUB_REPOSITORY": "team/wheels", "GITHUB_REF_NAME": "v1"}
    assets, jobs = toys.stand_in_for_gh() / "team/wheels/v1/assets", WORKFLOWS["release"]["jobs"]
    assert [(name, job.get("needs")) for name, job in jobs.items()] == [
        ("build", None),
        ("simulator", "build"),
        ("smoke", "simulator"),
        ("publish", ["simulator", "smoke"]),
    ]
    for ref, cause in (("a" * 40, "Name a tag"), ("x; touch pwned", "has no ref x; touch pwned")):
        with pytest.raises(RuntimeError, match=cause):
            run_job(toys, "build", {"REF": ref, "LEVEL": "import"})
    run_job(toys, "build", {"REF": "v0.78.0", "LEVEL": "import"})
    with pytest.raises(RuntimeError, match="--require simulator is above"):
        run_job(toys, "simulator", {"REQUIRED": "yes"})
    run_job(toys, "simulator", {})
    run_job(toys, "smoke", {"LEVEL": "import"})
    with pytest.raises(RuntimeError, match="device is required, and was not run"):
        run_job(toys, "publish", {"LEVEL": "device"})
    run_job(toys, "publish", {"LEVEL": "import"})
    built = {path.name: path.read_bytes() for path in toys.root.glob("artifacts/built/*.whl")}
    assert len(built) == 5 and {path.name: path.read_bytes() for path in assets.glob("*.whl")} == built


def test_jobs_that_install_the_set_make_room_and_only_on_githubs_runners():
    for workflow, job in (("checks", "checks"), ("release", "build"), ("release", "simulator"), ("upstream", "newest")):
        assert {"uses": "./.github/actions/make-room"} in WORKFLOWS[workflow]["jobs"][job]["steps"]
    action = yaml.safe_load((PROJECT / ".github/actions/make-room/action.yml").read_text())
    assert {step["if"] for step in action["runs"]["steps"]} == {"runner.environment == 'github-hosted'"}


def test_a_compile_runs_on_githubs_runner_and_keeps_its_ccache_even_if_it_fails():
    job = WORKFLOWS["release"]["jobs"]["build"]
    assert job["runs-on"] == "${{ vars.BUILD_RUNNER || 'ubuntu-24.04' }}"
    names = [step.get("uses", step.get("name")).partition("@")[0] for step in job["steps"]]
    restore, build, save = map(names.index, ("actions/cache/restore", "Build", "actions/cache/save"))
    assert restore < build < save and "!cancelled()" in job["steps"][save]["if"]
    saved, restored = job["steps"][save]["with"], job["steps"][restore]["with"]
    assert saved["path"] == restored["path"] and saved["key"].startswith(restored["restore-keys"])


def test_a_team_without_a_card_waits_for_no_self_hosted_runner():
    jobs = WORKFLOWS["release"]["jobs"]
    assert jobs["simulator"]["runs-on"].startswith("ubuntu-")
    assert jobs["smoke"]["if"] == "vars.REQUIRED_LEVEL != 'simulator'"
    (of_the_card,) = [step for step in jobs["publish"]["steps"] if step.get("with", {}).get("name") == "evidence"]
    assert of_the_card["if"] == "needs.smoke.result == 'success'"
    assert "!cancelled()" in jobs["publish"]["if"] and "needs.simulator.result == 'success'" in jobs["publish"]["if"]


def test_the_simulator_gets_the_workflows_token():
    (step,) = [step for step in WORKFLOWS["release"]["jobs"]["simulator"]["steps"] if "run" in step]
    assert step["env"]["GH_TOKEN"] == "${{ github.token }}"


def test_a_private_repository_publishes_without_an_attestation():
    steps = WORKFLOWS["release"]["jobs"]["publish"]["steps"]
    (attest,) = [step for step in steps if "attest" in step.get("uses", "")]
    assert "!github.event.repository.private" in attest["if"]


@pytest.mark.parametrize("present", [[], ["runc", "python3.10", "python3.12"]])
def test_ci_installs_what_is_missing_and_removes_nothing(tmp_path, present):
    """The script runs with a PATH on which every installer only writes down its arguments."""
    recorder = f'#!/bin/sh\necho "${{0##*/}} $*" >> "{tmp_path}/calls"\n'
    programs = [f"bin/{name}" for name in ("apt-get", "micromamba", *present)]
    for name in [*programs, "nox", ".nox/tools/bin/actionlint"]:
        write_files(tmp_path, {name: recorder})
        (tmp_path / name).chmod(0o755)
    for name in ("dirname", "nproc"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    shutil.copytree(PROJECT / ".ci", tmp_path / ".ci")
    env = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
    subprocess.run([shutil.which("bash"), tmp_path / ".ci/run"], env=env, check=True)

    calls = (tmp_path / "calls").read_text()
    install = re.search("apt-get install.*", calls)[0].split()
    assert "--no-remove" in install
    assert ("runc" in install) == (not present)
    assert ("python=3.10" in calls) == (not present)
    assert ("python=3.12" in calls) == (not present)
    for session in ("lint", "tests", "real-tests"):
        write_files(tmp_path, {"nox": f'#!/bin/sh\n[ "$2" != {session} ]\n'})
        assert subprocess.run([shutil.which("bash"), tmp_path / ".ci/run"], env=env).returncode == 1
