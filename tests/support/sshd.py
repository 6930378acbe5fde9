"""A real sshd on loopback, with keys and settings of its own, and a throwaway user to log in as.

Each login prints two lines, as a start-up file may.
"""

import contextlib
import os
import pwd
import secrets
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support.sandbox import CLOSED_PORT, free_port, lack, need, wait_for, write_files
from tt_wheels.system.python import Target, find_python

SSHD = "/usr/sbin/sshd"


def _copy_python(version, prefix):
    """The original may lie in root's home, which the user cannot read."""
    original = find_python(Target(version)).executable.resolve()
    libraries = original.parents[1] / "lib"
    unneeded = shutil.ignore_patterns("test", "site-packages", "config-*", "idlelib", "lib2to3", "*.opt-?.pyc")
    shutil.copytree(libraries / f"python{version}", prefix / f"lib/python{version}", ignore=unneeded)
    (prefix / "bin").mkdir()
    shutil.copy(original, prefix / f"bin/python{version}")
    if libraries != Path("/usr/lib"):
        for library in libraries.glob("*.so*"):
            shutil.copy(library, prefix / "lib", follow_symlinks=False)


class Machine:
    def __init__(self, root):
        self.root = root
        self.user = f"ttw{secrets.token_hex(4)}"
        self.home = root / "it's a $home *"
        self.copy = self.home / ".cache/tt-wheels/ssh/copy"
        self.port = free_port()

    def write_settings(self):
        root = self.root
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / key], check=True)
        bare_port = free_port()
        server = f"""
            ListenAddress 127.0.0.1:{self.port}
            ListenAddress 127.0.0.1:{bare_port}
            HostKey {root}/host_key
            AuthorizedKeysFile {root}/user_key.pub
            AllowUsers {self.user}
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            StrictModes no
            PidFile none
            ForceCommand printf 'Welcome!\\nYou have mail.'; eval "$SSH_ORIGINAL_COMMAND"
            SetEnv PATH={root}/python/bin:/usr/bin:/bin LD_LIBRARY_PATH={root}/python/lib
            Match LocalPort {bare_port}
                SetEnv PATH={root}/bare
        """
        client = f"""
            Host closed
                Port {CLOSED_PORT}
            Host bare
                Port {bare_port}
            Host *
                HostName 127.0.0.1
                Port {self.port}
                User {self.user}
                IdentityFile {root}/user_key
                IdentityAgent none
                UserKnownHostsFile {root}/known_hosts
                BatchMode yes
                HostKeyAlias ours
        """
        files = {
            "sshd_config": server,
            "ssh_config": client,
            "known_hosts": f"ours {(root / 'host_key.pub').read_text()}",
            "bin/ssh": f'#!/bin/sh\nexec {shlex.quote(shutil.which("ssh"))} -F {root}/ssh_config "$@"\n',
        }
        write_files(root, files)
        (root / "bin/ssh").chmod(0o755)
        (root / "bare").mkdir()
        (root / "bare/sh").symlink_to("/bin/sh")

    @property
    def path(self):
        """A PATH whose ssh knows `card`, `bare`, which has only a shell, and `closed`, which does not answer."""
        return f"{self.root}/bin:{os.environ['PATH']}"

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def processes(self):
        """The command line of each live process of the user."""
        uid = pwd.getpwnam(self.user).pw_uid
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                status = (entry / "status").read_text()
                if f"\nUid:\t{uid}\t" in status and "\nState:\tZ" not in status:
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        return found


@contextlib.contextmanager
def other_machine(python):
    need("ssh", "rsync", "useradd", SSHD)
    if os.geteuid() != 0:
        lack("only root can make a user")
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # pytest's own is private
        root.chmod(0o755)
        machine = Machine(root)
        machine.write_settings()
        _copy_python(python, root / "python")

        # The password * matches nothing, but unlike the default does not lock the account.
        account = ["--no-create-home", "--no-log-init", "--home-dir", machine.home, "--shell=/bin/sh", "--password=*"]
        subprocess.run(["useradd", *account, machine.user], check=True)
        stack.callback(subprocess.run, ["userdel", "--force", machine.user], check=True)
        machine.home.mkdir()
        shutil.chown(machine.home, machine.user)

        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # sshd does not start without this empty folder
        command = [SSHD, "-D", "-f", root / "sshd_config", "-E", root / "sshd.log"]
        server = stack.enter_context(subprocess.Popen(command))
        stack.callback(server.terminate)
        wait_for(machine.is_listening, 20)
        yield machine
