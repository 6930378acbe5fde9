"""The menu. Each session is one command, and takes its arguments after `--`."""

import re
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["wheels"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
# Not parsed as TOML, so that a mistake in a recipe is reported by tt-wheels, with its file.
RECIPES = [
    name
    for file in sorted(Path("recipes").glob("*.toml"))
    for name in re.findall(r"(?m)^\[recipe\.([\w-]+)\]", file.read_text(errors="replace"))
]
COMMANDS = {
    "wheels": ("Build, repair and smoke-test the whole set.", "build"),
    **{name: (f"Build only {name}, and keep the set's other wheels.", "build", name) for name in RECIPES},
    "smoke": ("Test a folder of wheels as far as this host allows.", "smoke"),
    "verify": ("Check a wheelhouse against its manifest.", "verify"),
    "publish": ("Ship a complete and tested set.", "publish"),
    "tt-wheels": ("Any other command, as in `nox -s tt-wheels -- doctor`.",),
}


def install(session: nox.Session, *groups: str) -> None:
    arguments: list[str] = []
    variables: dict[str, str] = {}
    if session.venv_backend == "uv":  # it does not read pip's settings
        sys.path.insert(0, str(Path("src").absolute()))
        from tt_wheels.errors import Error
        from tt_wheels.network.own_install import uv_options

        try:
            arguments, variables = uv_options()
        except Error as error:
            session.error(f"{error}. {error.next_step}")
    requirements = ["-e", ".[container,hub]", *nox.project.dependency_groups(PROJECT, *groups)]
    session.install(*arguments, *requirements, env={**variables, "UV_COMPILE_BYTECODE": "1"})


def add_session(name: str, description: str, *command: str) -> None:
    def start(session: nox.Session) -> None:
        install(session)
        # After Ctrl-C, a compile or a server needs time to end.
        session.run("tt-wheels", *command, *session.posargs, interrupt_timeout=30)

    start.__doc__ = description
    nox.session(name=name)(start)


for name, entry in COMMANDS.items():
    add_session(name, *entry)


def run_tests(session: nox.Session, marks: str) -> None:
    install(session, "test")
    options = ["--numprocesses=auto", "--dist=loadgroup", "-m", marks]
    session.run("pytest", *options, *session.posargs, interrupt_timeout=30)


@nox.session
def run(session: nox.Session) -> None:
    """Run any command in the built set, as in `nox -s run -- --simulate -- pytest`."""
    install(session)
    wheelhouse = Path("wheelhouse").absolute()
    session.chdir(session.invoked_from)
    session.run("tt-wheels", "run", "-w", wheelhouse, *session.posargs, interrupt_timeout=30)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests that need no large download."""
    run_tests(session, "not real and not slow")


@nox.session(name="real-tests")
def real_tests(session: nox.Session) -> None:
    """Run the tests on the real ttnn, vLLM and torch, which need 20 GB of disk, and the slow tests."""
    run_tests(session, "real or slow")


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, mypy, import-linter and zizmor."""
    install(session, "test", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("zizmor", "--offline", ".github")


@nox.session
def benchmark(session: nox.Session) -> None:
    """Measure beside the peers. After `--`, name some of the files in benchmarks/."""
    install(session, "test")
    session.run("python", "-m", "benchmarks", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def versions(session: nox.Session) -> None:
    """Build and test other releases, and rewrite the table in docs/reference/versions.md."""
    install(session)
    session.run("python", "-m", "benchmarks.versions", *session.posargs)
