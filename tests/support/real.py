"""Fixtures with the real ttnn wheel and vLLM sdist, and the miniature plugin and models tree."""

import contextlib
import shutil
import subprocess
import sys

import pytest
from packaging.utils import canonicalize_name

from support.sandbox import PROJECT, Sandbox, write_files
from support.wheels import SCRIPTS, python_312, uv
from tt_wheels.recipe.recipes import load
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.request import SmokeRequest, WheelUnderTest
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent.environment import QUIET
from tt_wheels.tenstorrent.serving import small_model

MODEL = "models/tt_transformers/tt/model.py"
FLIP_ROPE = ("+ rotate_half(heads)", "- rotate_half(heads)")
ON_THE_REAL_SET = [pytest.mark.real, pytest.mark.xdist_group("real set")]


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """The default run where github.com does not answer, and then `nox -s wheels` with the miniatures in its place."""
    box = Sandbox(tmp_path_factory.mktemp("real"))
    box.partial = box.json("build", "--no-smoke")
    metal = box.tt_metal()
    metal_commit = box.commit(metal, tag=f"v{load().sources['tt-metal'].version}")
    box.redirect("https://github.com/tenstorrent/tt-metal", metal.as_uri())
    plugin = box.miniature("vllm-tt-plugin")
    commit = box.commit(plugin)
    box.redirect("https://github.com/tenstorrent/vllm-tt-plugin", plugin.as_uri())

    nox = [sys.executable, "-m", "nox", "--no-venv", "--no-install", "-s", "wheels"]
    env = {**box.env, "PATH": f"{SCRIPTS}:{box.env['PATH']}"}
    env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(PROJECT / "recipes/clusters/p150.yaml")  # must not pass for a card
    command = [*nox, "--", f"--pin=vllm-tt-plugin={commit}", f"--pin=tt-metal-models={metal_commit}", "-w", box.house]
    done = subprocess.run(command, cwd=PROJECT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout
    box.printed = done.stdout
    box.levels = {level["level"]: level for level in box.json("verify")["levels"]}
    return box


@contextlib.contextmanager
def in_its_cache(box):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TT_WHEELS_CACHE", str(box.cache))
        yield


@pytest.fixture(scope="session")
def _installed(real):
    """Installed as the README says, and then given what `transformers serve` needs."""
    wheels = {}
    for path in real.house.glob("*.whl"):
        wheels[canonicalize_name(path.name.split("-")[0])] = WheelUnderTest(path=path)
    scratch = write_files(real.root / "scratch", {".keep": ""})
    made = Venv(
        SmokeRequest(
            wheels=wheels,
            lock=None,
            python=python_312(),
            scratch=scratch,
            logs=scratch,
            options=SmokeOptions(),
            env=QUIET,
        )
    )
    with in_its_cache(real):  # for its bytecode
        made.install()
    assert not made.broken_requirements()
    uv("pip", "install", "--quiet", "--python", made.python, "accelerate", *real.house.glob("*.whl"))
    yield made
    shutil.rmtree(scratch)


def keep_bytecode(real, venv):
    """Without a new seal, the next smoke test would throw all of it away, and compile torch again."""
    with in_its_cache(real):
        venv.keep_bytecode()


@pytest.fixture
def venv(real, _installed):
    yield _installed
    keep_bytecode(real, _installed)


@pytest.fixture(scope="session")
def tiny_llama(real, _installed):
    """With heads that two chips can divide."""
    model = small_model.tiny_llama(_installed, "P300", for_simulator=True)
    keep_bytecode(real, _installed)
    return model


@contextlib.contextmanager
def removed(file):
    aside = file.rename(file.with_name(f"{file.name}.aside"))
    try:
        yield aside
    finally:
        aside.replace(file)


@contextlib.contextmanager
def edited(file, old, new):
    """In a new file, so that the installed one keeps its time, and with that its bytecode."""
    with removed(file) as aside:
        assert old in aside.read_text()
        file.write_text(aside.read_text().replace(old, new))
        yield
