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


def _size(*folders):
    """Each file once, however many hard links it has."""
    sizes = {}
    for folder in folders:
        for top, _, names in os.walk(folder):
            for name in names:
                state = os.lstat(f"{top}/{name}")
                sizes[state.st_ino] = state.st_size
    return sum(sizes.values())


class User:
    """Someone who builds the set with one version of tt-wheels, in caches of their own."""

    def __init__(self, program, folder):
        self.box = box = Sandbox(folder)
        sources = load().sources
        box.commit(box.tt_metal(), tag=f"v{sources['tt-metal'].version}")
        self.plugin = box.miniature("vllm-tt-plugin")
        box.commit(self.plugin)
        self.env = {**box.env, "UV_CACHE_DIR": str(box.root / "uv")}
        self.command = [program, "build", "--up-to=mock", "-w", box.house]
        self.command += [f"--pin=ttnn={sources['tt-metal'].version}", f"--pin=vllm={sources['vllm'].version}"]
        self.command += [f"--source=tt-metal-models={box.root / 'tt-metal'}", f"--source=vllm-tt-plugin={self.plugin}"]

    def build(self):
        return measure(*self.command, env=self.env)

    def edit_and_build(self):
        with (self.plugin / "src/vllm_tt_plugin/worker.py").open("a") as worker:
            worker.write("EDITED = True\n")
        return self.build()


# Each case has its action, its number of rounds, and the most that it may take of the release's time.
CASES = {
    "empty caches": (User.build, 1, 1.2),
    "one line of the plugin changed": (User.edit_and_build, 3, 1.25),
    "nothing changed": (User.build, 9, 1.1),
}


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
    then = User(release.python.with_name("tt-wheels"), folder / "the-release")
    now = User(SCRIPTS / "tt-wheels", folder / "today")

    results = []
    for name, (action, rounds, most) in CASES.items():
        costs = [(action(then), action(now)) for _ in range(rounds)]  # in turns, since a machine's speed drifts
        theirs, ours = (min(each, key=lambda cost: cost.wall) for each in zip(*costs, strict=True))
        print(f"{name}, the best of {rounds}\n  the release: {theirs}\n  today:       {ours}", flush=True)
        results.append(target(f"{name}, of the release's time", ours.wall / theirs.wall, most=most))
    box, env = now.box, now.env
    print(f"installing and importing by hand, with uv's cache full: {_by_hand(box, env):.1f} s wall")

    caches = (box.cache, box.root / "uv")
    before = _size(*caches)
    for _ in range(10):
        measure(SCRIPTS / "tt-wheels", "smoke", "--up-to=mock", box.house, env=env)
    results.append(target("MB by which ten smoke runs grow both caches", (_size(*caches) - before) / 1e6, most=50))
    return results
