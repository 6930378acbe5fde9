"""`tt-wheels smoke --venv`: test an environment as it is, editable installs included."""

from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.host.cache import scratch_folder
from tt_wheels.host.python import Python
from tt_wheels.host.reporter import Reporter
from tt_wheels.pipeline.smoke import Subject, run_smoke_test, under_test
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import Evidence
from tt_wheels.smoke.request import SmokeOptions, SmokeRequest
from tt_wheels.smoke.venv import PROBES, Venv


def _package_of(name: str, recipe: Recipe) -> str:
    if recipe.imports:
        return recipe.imports[0].partition(".")[0]
    return name.replace("-", "_")


def _look_inside(reporter: Reporter, recipes: Recipes, folder: Path) -> Subject:
    """The set is whichever of the recipes' packages the environment can import."""
    python = folder / "bin/python"
    packages = {}
    for name, recipe in recipes.by_name.items():
        if not recipe.stack:
            packages[name] = _package_of(name, recipe)
    with scratch_folder() as scratch:
        request = SmokeRequest(
            wheels={},
            lock=None,
            python=python,
            existing=folder,
            scratch=scratch,
            logs=reporter.logs,
            options=SmokeOptions(),
        )
        reporter.logs.mkdir(parents=True, exist_ok=True)
        venv = Venv(request)
        venv.make_python_start()
        answer = venv.probe(PROBES / "packages.py", names=list(packages.values()))

    wheels = {}
    for name, package in packages.items():
        if package in answer["folders"]:
            wheels[name] = under_test(name, Path(answer["folders"][package]), recipes, None)
    if not wheels:
        raise BadInput(
            f"{folder} has none of {', '.join(packages)}", "Install them there, or name others with --recipes."
        )
    return Subject(recipes.hardware, Python(python, answer["version"]), wheels, existing=folder)


def smoke_venv(reporter: Reporter, recipes: Recipes, folder: Path, options: SmokeOptions) -> Evidence:
    if not (folder / "pyvenv.cfg").is_file() or not (folder / "bin/python").exists():
        raise BadInput(
            f"{folder} is not a virtual environment", "Name the folder that holds pyvenv.cfg and bin/python."
        )
    return run_smoke_test(reporter, recipes, _look_inside(reporter, recipes, folder), options)
