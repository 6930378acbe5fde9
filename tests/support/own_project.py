"""One toy project with a recipe of its own, built in this process, which is quicker than the command."""

import os

from support.sandbox import write_files
from support.toys import toy_project
from support.wheels import members
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.build.steps.make import make_wheel
from tt_wheels.build.steps.prepare import prepare
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.recipe.recipes import load
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.reporter import Reporter


class OwnProject:
    def __init__(self, box, monkeypatch):
        for name in set(os.environ) - set(box.env):
            monkeypatch.delenv(name)
        for name, value in box.env.items():
            monkeypatch.setenv(name, value)
        self.box = box
        self.folder = toy_project(box.root / "demo", "demo", {"src/demo/__init__.py": "VALUE = 1\n"})
        self.recipes = box.root / "recipes"
        self.write_recipe()

    def write_recipe(self, source='path = "../demo"', recipe=""):
        write_files(self.recipes, {"demo.toml": f"[source.demo]\n{source}\n[recipe.demo]\n{recipe}\n"})

    def prepare(self, name="demo", cache=None, overlays=(), **choices):
        recipes = load([self.recipes, *overlays], with_shipped=False)
        (planned,) = make_plan(recipes, Choices(names=[name], **choices), newest=None).wheels
        steps = StepCache(cache or self.box.cache, name, Reporter(self.box.root / "logs"))
        with steps.locked():
            return prepare(planned, steps, BuildOptions())

    def build(self, name="demo", needed=(), locked=None, **options):
        return make_wheel(self.prepare(name, **options), needed, pins=locked)

    def shipped(self, name="demo", **options):
        return members(self.build(name, **options).path)

    def command(self, *arguments, **options):
        return self.box.run("build", "--no-smoke", "--no-shipped-recipes", "--recipes=recipes", *arguments, **options)
