"""Run the command as a user would, with a cache and a git configuration of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import warm_start

PROJECT = Path(__file__).parents[2]
MINIATURES = PROJECT / "tests/miniatures"
_held = socket.socket()  # bound and never listening, so that no server can take the port
_held.bind(("127.0.0.1", 0))
CLOSED_PORT = _held.getsockname()[1]
_NO_BYTECODE = shutil.ignore_patterns("__pycache__")
_GIT_SETTINGS = f"""
[user]
name = test
email = test@example.invalid
[uploadpack]
allowFilter = true
[init]
templateDir =
[core]
fsync = none
[maintenance]
auto = false
[url "http://127.0.0.1:{CLOSED_PORT}/"]
insteadOf = https://github.com/
"""


def need(*programs):
    """Skip without a program, which in CI is a failure."""
    if lacking := [program for program in programs if not shutil.which(program)]:
        lack(f"{', '.join(lacking)} is not installed")


def lack(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def processes_in(folder):
    """The live processes whose working folder or command lies under `folder`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            command = (entry / "cmdline").read_text(errors="replace")
            if str(folder) in command or (entry / "cwd").readlink().is_relative_to(folder):
                found.append(command)
        except OSError:
            continue
    return found


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Sandbox:
    def __init__(self, root):
        self.root, self.house, self.cache = root, root / "wheelhouse", root / "cache"
        ignored = ("TT_", "GIT_", "AUDITWHEEL_", "CIBW_", "MESH_DEVICE", "PYTHONDONTWRITEBYTECODE", "SOURCE_DATE")
        self.env = {name: value for name, value in os.environ.items() if name != "CI" and not name.startswith(ignored)}
        self.env |= {"TT_WHEELS_CACHE": str(self.cache), "CCACHE_DIR": str(root / "ccache")}
        self.env["XDG_STATE_HOME"] = str(root / "state")
        self.env |= {"GIT_CONFIG_GLOBAL": str(root / "gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.env |= {"CIBW_CONTAINER_ENGINE": "docker", "DOCKER_HOST": f"tcp://127.0.0.1:{CLOSED_PORT}"}
        self.env["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
        write_files(root, {"gitconfig": _GIT_SETTINGS})

    def redirect(self, url, to):
        self.git(self.root, "config", "--global", "--add", f"url.{to}.insteadOf", url)

    def git(self, folder, *arguments):
        command = ["git", "-c", "protocol.file.allow=always", *arguments]
        return subprocess.run(
            command, cwd=folder, env=self.env, check=True, text=True, capture_output=True
        ).stdout.strip()

    def commit(self, folder, files=None, tag=None):
        write_files(folder, files or {})
        if not (folder / ".git").exists():
            self.git(folder, "init", "--initial-branch=main")
        self.git(folder, "add", "--all")
        self.git(folder, "commit", "--allow-empty", "--message=A commit")
        if tag:
            self.git(folder, "tag", "--annotate", "--message=A tag", tag)
        return self.git(folder, "rev-parse", "HEAD")

    def miniature(self, name):
        return shutil.copytree(MINIATURES / name, self.root / name, ignore=_NO_BYTECODE)

    def tt_metal(self):
        """The miniature as a repository with a tag and a submodule."""
        self.commit(umd := self.miniature("umd"))
        metal = self.miniature("tt-metal")
        self.git(metal, "init", "--initial-branch=main")
        self.git(metal, "submodule", "add", umd, "tt_metal/third_party/umd")
        self.commit(metal, tag="v0.78.0")
        return metal

    def make_newest(self, folder, miniature):
        """Commit upstream's newest shape onto a checkout of a miniature."""
        if (folder / "models/tt_transformers").exists():
            moved = (folder / "models/tt_transformers").rename(folder / "models/ttt_compat")
            for file in moved.rglob("*.py"):
                file.write_text(file.read_text().replace("tt_transformers", "ttt_compat"))
        shutil.copytree(MINIATURES / "newest" / miniature, folder, dirs_exist_ok=True, ignore=_NO_BYTECODE)
        return self.commit(folder)

    def cut_release(self, folder, tag):
        """Tag a commit on a side branch that never returns to main, as tt-metal does."""
        self.git(folder, "checkout", "-B", "stable")
        commit = self.commit(folder, {"release.md": tag}, tag=tag)
        self.git(folder, "checkout", "main")
        return commit

    def start(self, *arguments, env=None, **options):
        command = [sys.executable, "-m", "tt_wheels", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.root, env={**self.env, **(env or {})}, **pipes, **options)

    def _run_to_its_end(self, arguments, options):
        env = {**self.env, **(options.get("env") or {})}
        changes_python = any(name.startswith(("PYTHON", "LD_")) for name, _ in env.items() - os.environ.items())
        if changes_python or options.keys() - {"env"}:
            process = self.start(*arguments, **options)
            stdout, stderr = process.communicate()
            return process.returncode, stdout, stderr
        return warm_start.run(list(map(str, arguments)), env, self.root)

    def kill_after(self, seconds, *arguments):
        """Returns the exit code, since the command may end sooner."""
        return warm_start.run(list(map(str, arguments)), self.env, self.root, kill_after=seconds)[0]

    def _finish(self, arguments, code, options):
        returncode, stdout, stderr = self._run_to_its_end(arguments, options)
        assert returncode == code, stderr + stdout
        assert "tt_wheels/cli" not in stderr, stderr  # a traceback of ours
        return stdout, stderr

    def run(self, *arguments, code=0, **options):
        """All that the command printed."""
        return "".join(reversed(self._finish(arguments, code, options)))

    def json(self, *arguments, code=0, **options):
        return json.loads(self._finish([*arguments, "--json"], code, options)[0])

    def manifest(self):
        return json.loads((self.house / "manifest.json").read_text())

    def record(self, name):
        return next(wheel for wheel in self.manifest()["wheels"] if wheel["name"] == name)

    def wheel(self, name):
        return self.house / self.record(name)["file"]

    def stand_in_for(self, name):
        """Put a miniature program first on PATH."""
        code = (MINIATURES / f"{name.replace('-', '_')}.py").read_text()
        program = write_files(self.root / "bin", {name: f"#!{sys.executable}\n{code}"}) / name
        program.chmod(0o755)
        self.env["PATH"] = f"{program.parent}:{self.env['PATH']}"

    def stand_in_for_gh(self):
        """Return the folder of its releases."""
        self.stand_in_for("gh")
        self.env["GH_STATE"] = str(self.root / "releases")
        return self.root / "releases"
