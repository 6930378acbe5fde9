"""Build a checkout of 200,000 files, and then again with nothing changed."""

import time

from benchmarks.measure import measure, target
from support.sandbox import Sandbox, write_files
from support.toys import toy_project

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
    build = ["tt-wheels", "build", "--no-smoke", "--no-shipped-recipes", "--recipes", recipes, "-w", box.house]
    env = {"TT_WHEELS_CACHE": str(box.cache)}
    cold = measure(*build, f"--source=large={checkout}", env=env)
    warm = measure(*build, f"--source=large={checkout}", env=env)
    print(f"cold: {cold}\nnothing changed: {warm}")
    return [target("nothing changed, in seconds of CPU", warm.cpu, most=3)]
