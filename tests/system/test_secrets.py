"""A secret reaches what needs it, and no file, file name or output."""

import base64
import json
import shutil
import subprocess

import pytest

from support.sandbox import CLOSED_PORT, snapshot, write_files
from support.servers import Quiet, serving, serving_model
from support.toys import toy_project
from tt_wheels.cli.console import say_json
from tt_wheels.system.redact import hidden, quote_password, redact
from tt_wheels.wheelhouse.manifest import Manifest

MARK = "mArKeDsEcReT"
LOGIN = f"me:{MARK}/={MARK}"
# The build fails unless it gets each secret, and then prints them, as careless scripts do.
BEFORE = """
import os, pathlib
for name in ("HF_TOKEN", "MIRROR", "BY_NAME"):
    assert "mArKeD" + "sEcReT" in os.environ[name]
    print(os.environ[name])
assert not pathlib.Path({stop!r}).exists()
"""
RECIPE = """
[source.own]
git = "{url}"
commit = "{commit}"
[recipe.own]
pass-env = ["BY_NAME"]
env = {{ HF_TOKEN = "hf_{mark}", MIRROR = "https://me:{mark}@mirror.invalid/simple" }}
"""


class GitHost(Quiet):
    """`git http-backend` behind a login."""

    def do_GET(self):
        if self.headers.get("Authorization") != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.answer(b"", 401, **{"WWW-Authenticate": "Basic"})
        path, _, query = self.path.partition("?")
        env = {
            **self.server.env,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": "version=2",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.check_output(["git", "http-backend"], input=request, env=env)
        head, _, body = reply.partition(b"\r\n\r\n")
        return self.answer(body, **dict(line.split(": ") for line in head.decode().splitlines()))

    def do_POST(self):
        self.do_GET()


@pytest.fixture
def git_host(toys):
    with serving(GitHost, env={**toys.env, "GIT_PROJECT_ROOT": str(toys.root)}) as server:
        yield server.url.removeprefix("http://")


def leaks(box, output):
    """The recipe is the one file that the user put a secret in."""
    found = [line for line in output.splitlines() if MARK in line]
    for path, content in snapshot(box.root).items():
        if path.name != "more.toml" and (MARK in str(path) or MARK.encode() in content):
            found.append(path)
    return found


@pytest.mark.slow
def test_a_marked_secret_is_in_no_file_name_or_output(toys, git_host):
    stop = toys.root / "stop"
    project = toy_project(
        toys.root / "own", "own", {"src/own.py": "", "before.py": BEFORE.format(stop=str(stop))}, requires=["numpy"]
    )
    commit = toys.commit(project)
    toys.git(toys.root, "clone", "--bare", project, "own.git")

    toys.server.login = LOGIN
    address = toys.server.url.removeprefix("http://")
    url = f"http://{LOGIN}@{git_host}/own.git"
    toys.add_recipes(RECIPE.format(url=url, commit=commit, mark=MARK))
    toys.env["UV_DEFAULT_INDEX"] = f"http://me:{MARK}%2F%3D{MARK}@{address}/index"
    toys.env["BY_NAME"] = f"{MARK}-by-name"
    toys.env["https_proxy"] = f"http://me:{MARK}@127.0.0.1:{CLOSED_PORT}"
    toys.env["TMPDIR"] = str(write_files(toys.root / "tmp", {"keep": ""}))

    output = toys.run("build", "own", "--dry-run", "--json", f"--source=own={url}@main")
    stop.touch()
    output += toys.build("own", code=1)
    assert not leaks(toys, output)
    assert "before.py" in output, output
    shell = toys.start("shell", "own", stdin=subprocess.PIPE, env={"SHELL": "/bin/sh"})
    assert MARK in shell.communicate("echo $BY_NAME")[0]
    stop.unlink()

    output += toys.run("build", "own", "--up-to=install", "--json")
    output += toys.run("index", "-o", "site")
    output += toys.run("verify", "--rebuild", "--json")
    closed = f"--source=own=http://me:12/{MARK}@127.0.0.1:{CLOSED_PORT}/own.git"
    output += toys.build("own", closed, code=3)
    shutil.rmtree(toys.root / "uv")  # uv's own cache is not ours to answer for
    assert not leaks(toys, output)


@pytest.mark.parametrize(("pasted", "code"), [(f" {MARK}\n", 1), (f"\u200b{MARK}\r\n", 1), (f"{MARK}\n{MARK}", 2)])
def test_a_pasted_api_key_is_stripped_or_named_and_never_shown(box, pasted, code):
    with serving_model(refusals={"/v1/models": (400, {"message": f"no such key: {MARK}"})}) as server:
        url = server.url.replace("//", f"//me:{MARK}@")
        output = box.run("smoke", "--url", url, "--json", env={"TT_WHEELS_API_KEY": pasted}, code=code)
    assert bool(server.requests) == (code == 1)
    assert not leaks(box, output)


def test_only_values_are_redacted_so_text_on_two_lines_is_kept(capsys):
    text = "Agreed at https://example.invalid\n@maintainers asked for it"
    notes = [text, f"https://me:{MARK}@example.invalid/a"]
    manifest = Manifest(complete=True, python="3.12", hardware=None, wheels=[], host_needs=notes)
    say_json(manifest=manifest)
    for written in (json.loads(manifest.text()), json.loads(capsys.readouterr().out)["manifest"]):
        assert written["host_needs"] == [text, "https://example.invalid/a"]


@pytest.mark.parametrize("password", ["a/b", "12/ab", "a@b", "a@b/c", "/a/", "a#b?c", "a=b", "a%2Fb"])
@pytest.mark.parametrize("rest", ["git.invalid/org/repo.git", "127.0.0.1:8000/repo@feature/x"])
def test_a_password_is_found_whatever_it_holds(password, rest):
    url = f"https://me:{password}@{rest}"
    assert redact(f"cannot reach '{url}': no") == f"cannot reach 'https://{rest}': no"
    assert quote_password(url).split("/", 3)[2].endswith("@" + rest.partition("/")[0])


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@git.invalid/repo@v1.0",
        "ssh://git@git.invalid:22/repo@release-1.0/x",
        "http://127.0.0.1:8000/repo@v1.0/x",
        "http://server:3000/repo@main",
        "http://[::1]:3000/repo@main",
        "file:///home/me@work/repo",
    ],
)
def test_a_url_without_a_secret_is_left_alone(text):
    assert redact(text) == quote_password(text) == text


@pytest.mark.parametrize(
    "typed",
    [
        {"ENABLE_AUTH": "1", "EOS_TOKEN": "</s>", "PWD": "/home/me", "PASSWORD_FILE": "/run/a"},
        ["--max-num-batched-tokens", "8", "--tokenizer=team/a", '--hf-overrides={"eos_token":"a",  "b": [1]}'],
        ["my-token==1.0", "secret:own/test.pem", "image:1@sha256:" + "ab" * 32, "git@git.invalid:team/a"],
    ],
)
def test_ordinary_values_are_not_hidden(typed):
    assert hidden(typed) == typed
