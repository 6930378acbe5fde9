"""Whole runs up to `mock`, beside the last release: with empty caches, after an edit, and with nothing changed.

ttnn and vLLM are the real ones; the plugin and the models tree are the miniatures.
"""

import os
import shutil

from benchmarks.measure import measure, target
from support import released
from support.sandbox import Sandbox
from support.wheels import SCRIPTS, python_312
from tt_wheels.recipe.recipes import load

MOST_OF_THE_RELEASES_TIME = {"empty caches": 1.2, "one line of the plugin changed": 1.25, "nothing changed": 1.1}


def _size(*folders):
    """Each file once, however many hard links it has."""
    sizes = {}
    for folder in folders:
        for top, _, names in os.walk(folder):
            for name in names:
                state = os.lstat(f"{top}/{name}")
                sizes[state.st_ino] = state.st_size
    return sum(sizes.values())


def _three_runs(program, box):
    sources = load().sources
    box.commit(box.tt_metal(), tag=f"v{sources['tt-metal'].version}")
    plugin = box.miniature("vllm-tt-plugin")
    box.commit(plugin)
    env = {**box.env, "UV_CACHE_DIR": str(box.root / "uv")}
    build = [program, "build", "--up-to=mock", "-w", box.house]
    build += [f"--pin=ttnn={sources['tt-metal'].version}", f"--pin=vllm={sources['vllm'].version}"]
    build += [f"--source=tt-metal-models={box.root / 'tt-metal'}", f"--source=vllm-tt-plugin={plugin}"]

    costs = [measure(*build, env=env)]
    with (plugin / "src/vllm_tt_plugin/worker.py").open("a") as worker:
        worker.write("EDITED = True\n")
    costs.append(measure(*build, env=env))
    costs.append(measure(*build, env=env))
    for name, cost in zip(MOST_OF_THE_RELEASES_TIME, costs, strict=True):
        print(f"{box.root.name}, {name}: {cost}", flush=True)
    return dict(zip(MOST_OF_THE_RELEASES_TIME, costs, strict=True)), env


def _by_hand(box, env):
    """Return the time to install the finished set in a new venv and to import it, with no build and no check."""
    python = box.root / "by-hand/bin/python"
    costs = [measure("uv", "venv", "--python", python_312(), python.parents[1], env=env)]
    costs.append(measure("uv", "pip", "install", "--python", python, "-r", box.house / "pylock.toml", env=env))
    costs.append(measure(python, "-c", "import ttnn, vllm_tt_plugin.worker", env=env, cwd=box.root))
    shutil.rmtree(python.parents[1])
    return sum(cost.wall for cost in costs)


def run(folder):
    (folder / "release").mkdir()
    release = released.install_release(folder / "release", released.RELEASES[-1])
    measure(release.python, "-m", "compileall", "-q", "-j0", release.python.parents[1] / "lib")  # as ours is, by nox
    theirs, _ = _three_runs(release.python.with_name("tt-wheels"), Sandbox(folder / "the-release"))
    shutil.rmtree(folder / "the-release")
    box = Sandbox(folder / "today")
    ours, env = _three_runs(SCRIPTS / "tt-wheels", box)

    print(f"installing and importing by hand, with uv's cache full: {_by_hand(box, env):.1f} s wall")
    results = []
    for name, most in MOST_OF_THE_RELEASES_TIME.items():
        results.append(target(f"{name}, of the release's time", ours[name].wall / theirs[name].wall, most=most))

    caches = (box.cache, box.root / "uv")
    before = _size(*caches)
    for _ in range(10):
        measure(SCRIPTS / "tt-wheels", "smoke", "--up-to=mock", box.house, env=env)
    results.append(target("MB by which ten smoke runs grow both caches", (_size(*caches) - before) / 1e6, most=50))
    return results
