"""Build a checkout of 200,000 files, and then again with nothing changed, beside a plain copy and `git status`."""

import time

from benchmarks.measure import measure, target
from support.sandbox import Sandbox, write_files
from support.toys import toy_project
from support.wheels import SCRIPTS

FILES = 200_000
RECIPE = '[source.large]\nversion = "1.0"\n[recipe.large]\n'


def run(folder):
    box = Sandbox(folder)
    checkout = toy_project(folder / "large", "large", {"src/large.py": ""})
    write_files(
        checkout, {f"data/part-{number // 100}/file-{number}.txt": str(number % 100) for number in range(FILES)}
    )
    time.sleep(2)  # neither git nor tt-wheels trusts the times of a file that was just written
    box.commit(checkout, tag="v1.0")
    recipes = write_files(folder / "recipes", {"large.toml": RECIPE})
    options = ["--no-smoke", "--recipes", recipes, f"--source=large={checkout}"]

    build = [SCRIPTS / "tt-wheels", "build", "large", *options, "-w", box.house]
    copy = measure("cp", "-a", checkout, folder / "copy")
    status = measure("git", "status", "--porcelain", cwd=checkout, env=box.env)
    cold = measure(*build, env=box.env)
    warm = measure(*build, env=box.env)
    print(f"cp -a: {copy}\nthe first build: {cold}\ngit status: {status}\nnothing changed: {warm}")
    print(f"the first build, of the copy's time: {cold.wall / copy.wall:.1f}")
    return [target("nothing changed, in seconds of CPU", warm.cpu, most=4)]
