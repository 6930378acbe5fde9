"""Each field of each request is changed in turn, and a warm cache gives the wheel of an empty one."""

import dataclasses
import importlib.metadata
import os
import shutil
from collections import defaultdict
from types import SimpleNamespace

import pytest

from support.own_project import OwnProject
from support.sandbox import need, write_files
from support.sfpi import toolchain
from support.toys import one_line_diff, toy_project
from support.wheels import PURE, gcc, members, write_wheel
from tt_wheels.build.steps.make import FinalWheel
from tt_wheels.system.cache import keys
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import sha256_of

pytestmark = pytest.mark.slow
# The wheel shows its variables, its compilers, its Python and its tags.
SHOW = """
import os, subprocess, sys
with open("src/demo/seen.txt", "w") as file:
    print(os.environ.get("CFLAGS"), os.environ.get("FLAVOUR"), sys.version_info[:2], file=file, flush=True)
    subprocess.run("$CC --version; $CXX --version; git tag", shell=True, stdout=file)
    if os.environ.get("COMPILED"):
        print(open(os.environ["COMPILED"] + "/out/made").read(), file=file)
"""
NO_TOML_IN_310 = "def loads(_): return {'project': {'name': 'demo', 'version': '1.0', 'dependencies': []}}"
SCRIPT = (
    '#!/bin/sh\n[ "$1" = --help ] && echo --fast --small && exit\nmkdir -p out\necho "$* $CFLAGS $MODE" >out/made\n'
)
COMPILE = """
[recipe.demo.compile]
command = ["build.sh"]
least-disk-gb = 0.01
memory-gb-per-job = 0.01
outputs = ["out"]
package-env.COMPILED = "{tree}"
"""
KINDS = {
    "backend": "",
    "tree": '[recipe.demo.tree]\nfolders = ["src"]',
    "compile": COMPILE,
    "prebuilt": COMPILE,
    "archive": """
[recipe.demo.archive]
into = "demo"
version-command = ["compiler/bin/riscv-tt-elf-g++", "--version"]
version-pattern = 'sfpi:([\\w.-]+)'
""",
    "official": "release = true",
}
# A cache belongs to one recipe and one route, so these never change inside it.
FIXED = {"name", "folders", "tree", "setuptools_config", "was_built", "is_official", "route", "how"}
FIXED |= {"laid_over", "why_compiled", "pulls", "system_packages"}  # each has tests of its own


class Changes:
    def __init__(self, project, monkeypatch, kind):
        self.project = project
        self.monkeypatch = monkeypatch
        self.kind = kind
        self.root = project.box.root
        self.options = {"route": "prebuilt"} if kind == "prebuilt" else {}
        self.overlays = []

    def overlay(self, text):
        folder = write_files(self.root / f"overlay-{len(self.overlays)}", {"more.toml": text})
        self.overlays.append(folder)

    def compiler(self, version):
        write_files(self.root, {"compiler": f"#!/bin/sh\necho the same first line\necho {version}\n"})
        (self.root / "compiler").chmod(0o755)

    def a_file(self):
        write_files(self.project.folder, {"src/demo/new.py": ""})
        self.project.box.commit(self.project.folder)

    def a_tag(self):
        self.project.box.git(self.project.folder, "tag", "v2.0")

    def a_patch(self):
        if self.kind != "official":
            header = "Build-Without: cython\n"
            diff = one_line_diff("src/demo/patched.py", "p = 0", "p = 1")
            write_files(self.project.recipes, {"patches/demo/1.patch": header + diff})

    def a_variable(self):
        self.monkeypatch.setenv("CFLAGS", "-O1")

    def the_compiler_behind_a_launcher(self):
        self.compiler(2)

    def the_python(self):
        self.options["python"] = "3.10"

    def a_resolver_setting(self):
        self.monkeypatch.setenv("UV_PRERELEASE", "allow")

    def the_recipes_variables(self):
        self.overlay('[recipe.demo]\nenv.FLAVOUR = "sweet"\nsummary = "Another line"\nrequires = ["left"]')

    def a_needed_wheel_and_a_setting(self):
        path = write_wheel(self.root / "needed", {"core.py": ""}, name="core", tag=PURE)
        self.options["needed"] = [FinalWheel(SimpleNamespace(name="core", version="1.0", sha256=sha256_of(path)), path)]
        self.options["locked"] = {"numpy": "1.26.4"}
        self.overlay('[recipe.demo]\nconfig-settings.fast = "yes"')

    def the_routes_table(self):
        tables = {
            "tree": 'recipe.demo.tree.exclude = ["*/new.py"]',
            "compile": '[recipe.demo.compile]\noptional-flags = ["--fast"]\nenv.MODE = "loud"',
            "archive": 'recipe.demo.archive.licences = ["GPL-2.0"]',
        }
        self.overlay(tables.get(self.kind, ""))

    def the_binaries(self):
        if self.kind == "prebuilt":
            write_files(
                self.project.folder,
                {
                    "out/made": "again",
                    "out/x.cpython-310-x86_64-linux-gnu.so": gcc(self.root / "x.so", "").read_bytes(),
                },
            )
            self.overlay('recipe.demo.compile.extension = "out/*.so"')
        if self.kind == "archive":
            toolchain(self.project.folder, "2.0")
        if self.kind == "official":
            self.options["pins"] = ["demo=2.0"]

    def the_rules_of_repair(self):
        self.overlay('[recipe.demo]\nrepair.slim = ["*/patched.py"]\naudit.named-sources.pattern = "kernel"')

    def slim(self):
        self.options["slim"] = True

    def a_tool_of_repair(self):
        real = importlib.metadata.version
        self.monkeypatch.setattr(importlib.metadata, "version", lambda name: f"{real(name)}.1")

    def our_code(self):
        self.monkeypatch.setattr(keys, "_PACKAGE", self.project.folder)
        keys.code_digest.cache_clear()


STEPS = [name for name in vars(Changes) if not name.startswith("_") and name not in ("overlay", "compiler")]


@pytest.fixture
def requests_seen(monkeypatch):
    """Return the values that each field of each kind of request has had."""
    seen = defaultdict(lambda: defaultdict(set))
    real = StepCache.get

    def get(self, step, request, *arguments, **options):
        if step in ("build", "repair", "finish") and self.root.name == "cache":
            for field in dataclasses.fields(request):
                if "unkeyed" not in field.metadata:
                    seen[type(request).__name__][field.name].add(keys.key_of(getattr(request, field.name)))
        return real(self, step, request, *arguments, **options)

    monkeypatch.setattr(StepCache, "get", get)
    yield seen
    keys.code_digest.cache_clear()


@pytest.mark.parametrize("kind", KINDS)
def test_warm_equals_cold_after_a_change_to_each_field(toys, monkeypatch, requests_seen, kind):
    project = OwnProject(toys, monkeypatch)
    (toys.recipes / "toys.toml").unlink()
    files = {"before.py": SHOW, "src/demo/patched.py": "p = 0\n", "build.sh": SCRIPT, ".gitignore": "out\n"}
    toy_project(project.folder, "demo", {**files, "tomllib.py": NO_TOML_IN_310, "out/made": "by hand"})
    (project.folder / "build.sh").chmod(0o755)
    toolchain(project.folder, "1.0")
    toys.commit(project.folder, tag="v1.0")
    project.write_recipe(recipe=KINDS[kind])
    if kind == "compile":
        need("cmake", "ninja")
    if kind == "official":
        project.write_recipe(f'git = "{project.folder}"\nversion = "1.0"', KINDS[kind])
        for version in ("1.0", "2.0"):
            toys.release(write_wheel(toys.root / "files", {"demo/patched.py": ""}, version=version, tag=PURE))
    changes = Changes(project, monkeypatch, kind)
    changes.compiler(1)
    monkeypatch.setenv("CC", f"env {toys.root / 'compiler'}")
    monkeypatch.setenv("CXX", os.environ["CC"])
    if kind == "compile":
        changes.overlay('[source.demo]\nversion = "1.0"')
        changes.options["sources"] = [f"demo={project.folder}"]

    project.build(overlays=changes.overlays, **changes.options)
    for step in STEPS:
        getattr(changes, step)()
        warm = project.build(overlays=changes.overlays, **changes.options)
        cold = project.build(cache=toys.root / "cold", overlays=changes.overlays, **changes.options)
        assert members(warm.path) == members(cold.path), step
        assert warm.record == cold.record, step
        shutil.rmtree(toys.root / "cold")

    never_changed = set()
    for fields in requests_seen.values():
        never_changed |= {name for name, values in fields.items() if len(values) == 1}
    assert len(requests_seen) == 3
    assert never_changed - FIXED == ({"slim"} if kind == "archive" else set())  # an archive is never slimmed
