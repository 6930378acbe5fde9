"""Plan a chain of 40 toy recipes, each of which build-requires the one before it."""

from benchmarks.measure import measure, target
from support.sandbox import Sandbox, write_files
from support.toys import toy_project
from support.wheels import SCRIPTS

RECIPES = 40


def run(folder):
    tables = ""
    for number in reversed(range(RECIPES)):
        name = f"link{number}"
        pyproject = toy_project(folder / name, name, {f"src/{name}.py": ""}) / "pyproject.toml"
        if number:
            pyproject.write_text(pyproject.read_text().replace("requires = []", f'requires = ["link{number - 1}"]'))
        tables += f'[source.{name}]\npath = "../{name}"\n[recipe.{name}]\n'
    recipes = write_files(folder / "recipes", {"chain.toml": tables})
    command = [SCRIPTS / "tt-wheels", "build", "--dry-run", "--no-shipped-recipes", "--recipes", recipes]
    cost = min((measure(*command, env=Sandbox(folder).env, cwd=folder) for _ in range(3)), key=lambda cost: cost.cpu)
    print(f"the best of three dry runs: {cost}")
    return [target("planning, in seconds of CPU", cost.cpu, most=1)]
