"""After any change, a warm cache gives the bytes of an empty one. WARM_COLD_STEPS=400 makes a longer run."""

import json
import os
import random
import shutil
import time

import pytest

from support.own_project import OwnProject
from support.sandbox import write_files
from support.toys import one_line_diff, toy_project
from tt_wheels.source import file_stat

STEPS = int(os.environ.get("WARM_COLD_STEPS", "20"))
# The wheel shows its variables, and whatever an earlier build left in the tree.
BEFORE = """
import os
with open("src/demo/seen.txt", "a") as file:
    print(os.environ.get("CFLAGS"), os.environ.get("LDFLAGS"), os.environ.get("FLAVOUR"), file=file)
"""


class Changes:
    """Each has few outcomes, so that earlier states come back and the cache has hits."""

    def __init__(self, project, monkeypatch, seed):
        self.project = project
        self.monkeypatch = monkeypatch
        self.choose = random.Random(seed).choice
        self.keys = {}
        self.options = {}

    def _file(self):
        return self.project.folder / "src/demo" / self.choose(["a.py", "b.md", "sub/c.py"])

    def write_a_file(self):
        file = self._file()
        file.unlink(missing_ok=True)
        write_files(file.parent, {file.name: self.choose(["x = 1\n", "x = 2\n"])})

    def edit_in_place_and_keep_size_and_time(self):
        file = self.project.folder / "src/demo/__init__.py"
        before = file.stat()
        file.write_text(f"VALUE = {self.choose('123')}\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def remove_a_file(self):
        self._file().unlink(missing_ok=True)

    def link_a_file(self):
        file = self._file()
        file.parent.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)
        file.symlink_to(self.project.box.root / "outside.py")

    def edit_behind_the_link(self):
        write_files(self.project.box.root, {"outside.py": self.choose(["y = 1\n", "y = 2\n"])})

    def commit(self):
        self.project.box.commit(self.project.folder)

    def change_a_patch(self):
        value = self.choose(["1", "2", None])
        patch = self.project.recipes / "patches/demo/1.patch"
        patch.unlink(missing_ok=True)
        if value:
            write_files(patch.parent, {patch.name: one_line_diff("src/demo/patched.py", "p = 0", f"p = {value}")})

    def change_a_recipe_key(self):
        key, values = self.choose(
            [
                ("env.FLAVOUR", ["sweet", "{version}"]),
                ("local-version", ["one", "two"]),
                ("requires", [["left"], ["right>=1"]]),
                ("repair.slim", [["*.md"], ["*/sub/*"]]),
            ]
        )
        self.keys[key] = self.choose(values)
        self.project.write_recipe(recipe="\n".join(f"{key} = {json.dumps(value)}" for key, value in self.keys.items()))

    def change_a_variable(self):
        self.monkeypatch.setenv(self.choose(["CFLAGS", "LDFLAGS", "FLAVOUR"]), self.choose(["", "-O1"]))

    def change_slim(self):
        self.options["slim"] = not self.options.get("slim")

    def change_the_source(self):
        self.options["sources"] = self.choose([[], [], [f"demo={self.project.folder}@main"]])

    def change_the_pin(self):
        self.options["pins"] = self.choose([[], ["demo=1.0"], ["demo=2.0"]])

    def make_one(self):
        name = self.choose([name for name in vars(Changes) if not name.startswith("_") and name != "make_one"])
        getattr(self, name)()
        return name


@pytest.mark.slow
def test_a_warm_build_gives_the_bytes_of_a_cold_one(box, monkeypatch):
    project = OwnProject(box, monkeypatch)
    toy_project(project.folder, "demo", {"before.py": BEFORE, "src/demo/patched.py": "p = 0\n"})
    write_files(box.root, {"outside.py": "y = 0\n"})
    box.commit(project.folder)
    monkeypatch.setattr(file_stat, "_TICK_SECONDS", 0.02)  # or no file would be old enough for its stat to be trusted
    changes = Changes(project, monkeypatch, seed=1)
    made = []
    seen = set()
    for _ in range(STEPS):
        made.append(changes.make_one())
        time.sleep(0.03)
        warm = project.build(**changes.options)
        cold = project.build(cache=box.root / "cold", **changes.options)
        assert warm.path.read_bytes() == cold.path.read_bytes(), made
        assert warm.record.source == cold.record.source, made
        seen.add(warm.record.sha256)
        shutil.rmtree(box.root / "cold")
    assert STEPS / 4 < len(seen) < STEPS  # the changes reached the wheel, and the cache had hits
