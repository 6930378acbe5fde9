"""Build a checkout of 200,000 files, and then again with nothing changed, beside the release."""

import time

from benchmarks.measure import measure, target
from support import released
from support.sandbox import Sandbox, write_files
from support.toys import toy_project
from support.wheels import SCRIPTS

RELEASE = "9a245f2"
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

    (folder / "release").mkdir()
    release = released.install_release(folder / "release", RELEASE)
    programs = {"the-release": release.python.with_name("tt-wheels"), "today": SCRIPTS / "tt-wheels"}
    cold = {}
    warm = {}
    for name, program in programs.items():
        build = [program, "build", "large", *options, "-w", folder / name / "wheelhouse"]
        env = {**box.env, "TT_WHEELS_CACHE": str(folder / name / "cache")}
        cold[name] = measure(*build, env=env)
        warm[name] = measure(*build, env=env)
        print(f"{name}, cold: {cold[name]}\n{name}, nothing changed: {warm[name]}")
    print(f"nothing changed, of the release's CPU time: {warm['today'].cpu / warm['the-release'].cpu:.2f}")
    return [
        target("the first build, of the release's time", cold["today"].wall / cold["the-release"].wall, most=1),
        target("nothing changed, in seconds of CPU", warm["today"].cpu, most=4),
    ]
