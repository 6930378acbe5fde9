"""Give pip's settings to the uv that installs tt-wheels itself, for `./nox` and its sessions.

Nothing is installed at that point, so this module and its imports use only the standard library.
"""

import os
import subprocess
import sys
from pathlib import Path

from tt_wheels.errors import Error
from tt_wheels.network.settings import load_settings


def uv_options() -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the variables to add to `uv pip install`."""
    settings = load_settings()
    arguments = []
    if settings.no_index:
        arguments.append("--no-index")
    for key in ("prerelease", "exclude-newer"):
        if key in settings.config:
            arguments.append(f"--{key}={settings.config[key]}")
    for key in ("only-binary", "no-binary"):
        arguments += [f"--{key}={name}" for name in settings.config.get("pip", {}).get(key, [])]
    arguments += [f"--constraint={_as_url(file)}" for file in settings.constraints.named_files]
    arguments += [f"--build-constraint={_as_url(file)}" for file in settings.build_constraints.named_files]

    variables = {name: value for name, value in settings.env.items() if name not in os.environ or not os.environ[name]}
    for location in settings.pip_certificates:
        name = "SSL_CERT_DIR" if Path(location).is_dir() else "SSL_CERT_FILE"
        if name not in settings.env:
            variables.setdefault(name, location)
    return arguments, variables


def _as_url(location: str) -> str:
    """Return the location as a URL, because uv splits a path at spaces."""
    return location if "://" in location else Path(location).as_uri()


def main(requirements: list[str]) -> int:
    """Install the requirements into this Python's venv, with the uv on PATH."""
    try:
        arguments, variables = uv_options()
    except Error as error:
        sys.stderr.write(f"error: {error}\n  {error.next_step}\n")
        return error.exit_code
    command = ["uv", "pip", "install", "--quiet", "--python", sys.executable, *arguments, *requirements]
    return subprocess.run(command, env=os.environ | variables, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
