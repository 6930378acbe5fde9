"""Run `tt-wheels` in a fork of a process that has already imported it, since imports are most of a toy's build.

Each command still gets a process, an environment and a working folder of its own.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_LIBRARIES = (
    "auditwheel.lddtree",
    "auditwheel.policy",
    "elftools.elf.elffile",
    "jinja2",
    "libcst.matchers",
    "markdown_it",
    "rich.console",
    "rich.table",
    "tomlkit",
)
_NOT_FOR_THE_COMMAND = ("__main__", ".checks", ".probes", ".smoke.plugin", ".smoke.fixtures")
_servers = threading.local()


def run(arguments, env, cwd, kill_after=None):
    """The exit code, stdout and stderr."""
    if not hasattr(_servers, "process"):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        _servers.process = subprocess.Popen([sys.executable, "-P", __file__], cwd="/", **pipes)
    server = _servers.process
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        print(json.dumps([kill_after, arguments, env, cwd, outputs], default=str), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        return code, *(file.read_text() for file in outputs)


def _import_everything():
    for name in _LIBRARIES:
        importlib.import_module(name)
    for module in pkgutil.walk_packages(importlib.import_module("tt_wheels").__path__, "tt_wheels."):
        if not any(part in module.name for part in _NOT_FOR_THE_COMMAND):
            importlib.import_module(module.name)
    records = importlib.import_module("tt_wheels.records")
    model = importlib.import_module("tt_wheels.recipe.model")
    for kind in [*records.Record.__subclasses__(), *model.Table.__subclasses__()]:
        kind.model_rebuild()


def _work_out_what_no_test_changes():
    importlib.import_module("tt_wheels.system.cache.keys").code_digest()
    policy = importlib.import_module("tt_wheels.elf.policy")
    policy.host_supplies("libc.so.6")


def _become_the_command(arguments, env, cwd, outputs):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, file in enumerate(outputs, start=1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv = ["tt-wheels", *arguments]
    importlib.import_module("tt_wheels.cli").main()


def _serve():
    _import_everything()
    _work_out_what_no_test_changes()
    gc.freeze()
    for line in sys.stdin:
        kill_after, *command = json.loads(line)
        child = os.fork()
        if not child:
            _become_the_command(*command)
            return
        if kill_after:
            time.sleep(kill_after)
            os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
