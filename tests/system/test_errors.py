"""No error ends in a bare traceback, on the command line or in the API."""

import os
import pwd
import sys
import tempfile
from pathlib import Path

import click
import pytest

from support.sandbox import write_files
from tt_wheels import api, cli
from tt_wheels.system import stopping
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import compare

SECRET = "not-a-real-token"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_WHEELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MY_TOKEN", SECRET)


@pytest.mark.parametrize("arguments", ["diff . .", "--debug diff . .", "diff . --debug ."])
def test_a_bug_gives_its_cause_its_step_and_its_log(tmp_path, monkeypatch, capsys, arguments):
    def with_a_bug(old, new):
        with Reporter(tmp_path / "logs").step("compare the wheels"):
            return {}[f"wheels {SECRET}"]

    monkeypatch.setattr(compare, "diff", with_a_bug)
    monkeypatch.setattr(stopping, "stop_as_on_ctrl_c", lambda: None)  # the tests keep their own signal handlers
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["tt-wheels", *arguments.split()])
    with pytest.raises(SystemExit) as ended:
        cli.main()
    shown = capsys.readouterr().err
    (log,) = tmp_path.glob("logs/*.log")
    assert ended.value.code == 1
    assert "error: compare the wheels: unexpected KeyError: 'wheels" in shown and f"log: {log}" in shown
    assert ("in with_a_bug" in shown) == ("--debug" in arguments)
    assert "in with_a_bug" in log.read_text() and SECRET not in shown + log.read_text()


def test_every_command_takes_debug():
    context = click.Context(cli._root)
    for name in cli._root.list_commands(context):
        cli._root.get_command(context, name)
        assert cli._root.get_command(context, name).get_help(context).count("--debug") == 1


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ZeroDivisionError(), api.Failed),
        (RecursionError("too deep"), api.Failed),
        (UnicodeEncodeError("utf-8", os.fsdecode(b"caf\xe9.txt"), 3, 4, "surrogates not allowed"), api.BadInput),
    ],
)
def test_the_api_raises_only_its_own_errors_and_logs_the_rest(error, kind):
    with pytest.raises(kind) as raised, explaining_errors():
        raise error
    assert type(error).__name__ in raised.value.log.read_text()
    assert raised.value.next_step


def test_a_user_without_a_home_needs_only_a_cache(tmp_path, monkeypatch):
    def no_such_user(uid):
        raise KeyError(uid)

    monkeypatch.setattr(pwd, "getpwuid", no_such_user)
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "PYENV_ROOT", "TT_WHEELS_RECIPES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    recipe = '[source.demo]\npath = "../demo"\nversion = "1"\n[recipe.demo]\ntree.folders = ["demo"]\n'
    write_files(tmp_path, {"recipes/demo.toml": recipe, "demo/demo/__init__.py": ""})
    options = {"recipes": ["recipes"], "shipped_recipes": False, "smoke": False}
    options["python"] = f"3.{sys.version_info.minor}"
    assert api.build("out", **options).delivered

    monkeypatch.delenv("TT_WHEELS_CACHE")
    with pytest.raises(api.MissingOnHost):
        api.build("out", **options)
    assert not Path("~").exists()
