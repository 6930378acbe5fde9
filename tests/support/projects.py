"""Toy projects of an own set, whose builds need each other."""

import json

from support.sandbox import write_files
from support.toys import toy_project
from support.wheels import PURE, members, write_wheel

# Each build writes down the MARK of every project that it was built against.
NOTES_ITS_NEEDS = """
import importlib, pathlib
marks = {{need: importlib.import_module(need).MARK for need in {needs!r}}}
pathlib.Path("src/{name}/against.json").write_text(__import__("json").dumps(marks))
"""


class Projects:
    def __init__(self, toys):
        self.toys = toys
        self.recipes = {}

    def add(self, name, build_requires=(), *, sees=None, requires=(), recipe="", files=(), source=None):
        script = NOTES_ITS_NEEDS.format(name=name, needs=list(build_requires if sees is None else sees))
        files = {f"src/{name}/__init__.py": "MARK = 'set'\n", "before.py": script, **dict(files)}
        pyproject = toy_project(self.toys.root / name, name, files, requires=requires) / "pyproject.toml"
        listed = f"requires = {json.dumps(list(build_requires))}"
        pyproject.write_text(pyproject.read_text().replace("requires = []", listed))
        source = source or f'path = "../{name}"'
        self.recipes[name] = f"[source.{name}]\n{source}\n[recipe.{name}]\n{recipe}\n"

    def on_the_index(self, name, version="1.0", requires=()):
        files = {f"{name}/__init__.py": f"MARK = 'index {version}'\n"}
        self.toys.release(
            write_wheel(self.toys.root / "files", files, name=name, version=version, tag=PURE, requires=requires)
        )

    def edit(self, name, mark):
        write_files(self.toys.root / name, {f"src/{name}/__init__.py": f"MARK = {mark!r}\n"})

    def _arguments(self, arguments):
        write_files(self.toys.root / "own", {"own.toml": "".join(self.recipes.values())})
        self.toys.env["TT_WHEELS_RECIPES"] = str(self.toys.root / "own")
        return ["build", "--no-shipped-recipes", *arguments]

    def build(self, *arguments, **options):
        return self.toys.run(*self._arguments(arguments), "--no-smoke", **options)

    def plan(self):
        return self.toys.json(*self._arguments(["--dry-run"]))["plan"]

    def against(self, name):
        return json.loads(members(self.toys.wheel(name))[f"{name}/against.json"])
