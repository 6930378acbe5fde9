"""Install a release from the project's own history, and compare today's command line with it."""

import contextlib
import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from support import warm_start
from support.sandbox import PROJECT, lack
from support.servers import serving_folder
from support.wheels import uv

RELEASES = ("9a245f2", "a5bc15e", "9863d88")
PUBLISH = "publish --require=import --allow-private-index"

# Run by the release's Python, with the release's own fixtures: today's are free to change.
_MAKE_TOYS = """
import json, pathlib, sys
from support.toys import Toys
toys = Toys(pathlib.Path(sys.argv[1]), sys.argv[2])
toys.reach_github()
print(json.dumps(toys.env))
"""

# Catches the root command as the entry point starts it, so that no module of ours is named.
_DESCRIBE_COMMANDS = """
import importlib.metadata, json, click

def describe(command, context):
    found = {}
    for place, parameter in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        found[f"argument {place}"] = {"count": parameter.nargs, "required": parameter.required}
    for option in command.get_params(context):
        if not isinstance(option, click.Option):
            continue
        variables = [option.envvar] if isinstance(option.envvar, str) else list(option.envvar or [])
        for name in [*option.opts, *option.secondary_opts]:
            found[name] = {
                "count": 0 if option.is_flag else option.nargs,
                "required": option.required,
                "repeats": option.multiple,
                "variables": variables,
                "choices": list(getattr(option.type, "choices", [])),
            }
    return found

def report(root, *_, **__):
    context = click.Context(root, **root.context_settings)
    commands = {"tt-wheels": describe(root, context)}
    for name in root.list_commands(context):
        command = root.get_command(context, name)
        commands[name] = describe(command, click.Context(command, parent=context))
    print(json.dumps(commands))
    raise SystemExit(0)

click.Command.main = report
importlib.metadata.entry_points(group="console_scripts")["tt-wheels"].load()()
"""


def _output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


@dataclass(frozen=True)
class Installed:
    tree: Path
    python: Path


def install_release(folder, commit):
    archive = subprocess.run(["git", "archive", commit], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        lack(f"the commit {commit} is not in this clone; run `git fetch --unshallow`")
    tree = folder / "tree"
    tree.mkdir()
    _output("tar", "-x", input=archive.stdout, cwd=tree)
    python = folder / "venv/bin/python"
    uv("venv", "-q", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "-q", "--python", python, tree, "trustme")  # its toys import trustme
    return Installed(tree, python)


def make_toys(release, root, index_url):
    """Write the release's toy projects under `root`, and return the environment that uses them."""
    made = _output(release.python, "-c", _MAKE_TOYS, root, index_url, cwd=release.tree / "tests")
    return json.loads(made)


def commands_of(python):
    return json.loads(_output(python, "-I", "-c", _DESCRIBE_COMMANDS))


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@dataclass(frozen=True)
class User:
    """Someone who runs one version of tt-wheels in a folder of their own."""

    python: Path
    folder: Path
    env: dict

    def with_env(self, **variables):
        return replace(self, env={**self.env, **variables})

    def attempt(self, *arguments):
        if self.python == Path(sys.executable):
            outcome = Outcome(*warm_start.run(arguments, self.env, self.folder))
        else:
            command = [self.python, "-m", "tt_wheels", *arguments]
            done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
            outcome = Outcome(done.returncode, done.stdout, done.stderr)
        assert "tt_wheels/cli" not in outcome.stderr, outcome.stderr  # a traceback of ours
        return outcome

    def json(self, *arguments):
        outcome = self.attempt(*arguments, "--json")
        assert outcome.code == 0, outcome.stderr + outcome.stdout
        return outcome.json


@contextlib.contextmanager
def two_users(release, root):
    """A user of the release and a user of today's code, each with a cache, who share the toy projects."""
    with serving_folder(root) as server:
        env = make_toys(release, root, server.url)
        made = []
        for name, python in [("then", release.python), ("now", Path(sys.executable))]:
            (root / name).mkdir()
            user = User(python, root / name, env)
            made.append(user.with_env(TT_WHEELS_CACHE=str(root / name / "cache")))
        yield made


# A manifest repeats only the keys that a recipe sets. These still work, but the shipped ttnn recipe has dropped them.
NO_LONGER_SET = (".recipe.audit.known", ".recipe.audit.max-mb")


def _json_type(value):
    if type(value) in (int, float):
        return "number"
    return type(value).__name__


def _without_local_version(key):
    """Some keys are wheels' file names, which hold a digest of the contents."""
    return re.sub(r"\+[^-]+(?=-.*\.whl$)", "", key)


def json_breaks(old, new, place="$"):
    """Each thing that a reader of `old` would miss in `new`. Added keys and items are no break."""
    if old is None:
        return []
    if _json_type(old) != _json_type(new):
        return [f"{place} was a {_json_type(old)}, and is a {_json_type(new)}"]
    if isinstance(old, dict):
        return _object_breaks(old, new, place)
    if isinstance(old, list):
        return _list_breaks(old, new, place)
    return []


def _object_breaks(old, new, place):
    present = {_without_local_version(key): value for key, value in new.items()}
    breaks = []
    for key, value in old.items():
        key = _without_local_version(key)
        if key in present:
            breaks += json_breaks(value, present[key], f"{place}.{key}")
        elif not f"{place}.{key}".endswith(NO_LONGER_SET):
            breaks.append(f"{place}.{key} is gone")
    return breaks


def _list_breaks(old, new, place):
    breaks = []
    for number, item in enumerate(old):
        item_place = f"{place}[{number}]"
        if place.endswith(".levels"):
            by_name = {level["level"]: level for level in new}
            if item["level"] in by_name:
                breaks += json_breaks(item, by_name[item["level"]], item_place)
            else:
                breaks.append(f"{item_place} is gone")
        elif new:
            attempts = [json_breaks(item, candidate, item_place) for candidate in new]
            breaks += min(attempts, key=len)
        elif isinstance(item, dict):  # a list of texts, such as warnings, may become empty
            breaks.append(f"{item_place} is gone")
    return breaks
