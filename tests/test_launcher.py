"""`./nox` on the hosts that people have. The index holds small stand-ins for nox and uv, which say who runs them."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.sandbox import PROJECT, write_files
from support.servers import serving_folder
from support.wheels import PURE, python_312, uv, write_wheel
from tt_wheels.system.python import Target, find_python

NOX = "import sys\ndef main():\n    print('nox on', *sys.version_info[:2], *sys.argv[3:])\n"


def publish(index, name, version, extra=""):
    info = f"{name}-{version}.dist-info"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {f"{info}/METADATA": head + extra, f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n"}
    write_wheel(index / name, {f"{name}.py": NOX, **files}, name=name, version=version, tag=PURE)


class Host:
    """A checkout, a PATH with no Python on it, and a pip.conf whose extra index alone has nox."""

    def __init__(self, root, url):
        self.root = root
        self.checkout = root / "a checkout"
        self.checkout.mkdir()
        for name in ("nox", "noxfile.py", "pyproject.toml"):
            shutil.copy(PROJECT / name, self.checkout)
        (self.checkout / "src").symlink_to(PROJECT / "src")
        publish(root / "main", "uv", "1.0")
        publish(root / "extra", "nox", "2030.1", extra='Provides-Extra: uv\nRequires-Dist: uv; extra == "uv"\n')
        write_files(root, {"xdg/pip/pip.conf": f"[global]\nindex-url = {url}/main\nextra-index-url = {url}/extra\n"})
        self.env = {
            "PATH": str(root / "bin"),
            "HOME": str(root),
            "XDG_CONFIG_DIRS": str(root / "xdg"),
            "PIP_CONFIG_FILE": str(root / "xdg/pip/pip.conf"),  # stronger than the files of the machine that tests
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_NO_CONFIG": "1",
        }
        (root / "bin").mkdir()
        self.add(**{name: shutil.which(name) for name in ("dirname", "mkdir", "rm", "realpath")})

    def add(self, **programs):
        for name, path in programs.items():
            (self.root / "bin" / name).symlink_to(path)

    def add_python_without_venv(self):
        script = f'#!/bin/sh\n[ "$2" = venv ] && exit 1\nexec "{python_312()}" "$@"\n'
        (write_files(self.root, {"bin/python3": script}) / "bin/python3").chmod(0o755)

    def nox(self, code=0):
        done = subprocess.run([self.checkout / "nox", "-l"], env=self.env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def host(tmp_path):
    with serving_folder(tmp_path) as server:
        yield Host(tmp_path, server.url)


def python_310():
    return find_python(Target("3.10")).executable


@pytest.mark.slow
def test_a_newer_python_beside_an_old_python3_is_found_and_the_old_venvs_are_replaced(host):
    host.add(**{"python3": python_310(), "python3.12": python_312()})
    for name in ("launcher", "wheels"):
        uv("venv", "--quiet", "--python", python_310(), host.checkout / ".nox" / name)
    write_files(host.checkout, {".nox/tools/kept": ""})
    assert host.nox() == "nox on 3 12 -l\n"
    assert sorted(path.name for path in host.checkout.glob(".nox/*")) == ["launcher", "tools"]

    shutil.rmtree(host.root / "extra")  # a launcher that works needs no index
    assert host.nox() == "nox on 3 12 -l\n"


@pytest.mark.slow
def test_a_link_to_it_works_and_so_does_a_new_python(host):
    host.add(python3=python_312())
    assert host.nox() == "nox on 3 12 -l\n"
    chosen = write_files(host.root, {"chosen": f'#!/bin/sh\n: > "{host.root}/used"\nexec "{python_312()}" "$@"\n'})
    (chosen / "chosen").chmod(0o755)
    host.env["PYTHON"] = str(chosen / "chosen")
    host.add(nox=host.checkout / "nox")
    host.checkout = host.root / "bin"
    assert host.nox() == "nox on 3 12 -l\n"
    assert (host.root / "used").exists() and not (host.root / "bin/.nox").exists()


@pytest.mark.slow
@pytest.mark.parametrize("python", ["only uv knows", "has no venv module"])
def test_uv_is_enough_and_a_broken_launcher_is_made_again(host, python):
    host.add(uv=find_uv_bin())
    if python == "only uv knows":
        host.env["UV_PYTHON_SEARCH_PATH"] = str(python_312().parent)
    else:
        host.add_python_without_venv()
    assert host.nox() == "nox on 3 12 -l\n"
    next(host.checkout.glob(".nox/launcher/lib/*/site-packages/nox.py")).unlink()
    assert host.nox() == "nox on 3 12 -l\n"
    host.checkout = host.checkout.rename(host.root / "moved")
    assert host.nox() == "nox on 3 12 -l\n"


@pytest.mark.parametrize(
    ("has", "advice"),
    [
        ("nothing", "install Python 3.11"),
        ("3.10", "install Python 3.11"),
        ("3.10 and uv", "uv python install"),
        ("no venv module", "python3.12-venv"),
        ("a wrong PYTHON", "PYTHON names"),
    ],
)
def test_one_line_says_what_to_install(host, has, advice):
    if "3.10" in has:
        host.add(python3=python_310())
    if "uv" in has:
        host.add(uv=find_uv_bin())
    if has == "no venv module":
        host.add_python_without_venv()
    if has == "a wrong PYTHON":
        host.env["PYTHON"] = str(python_310())
    (line,) = host.nox(code=3).splitlines()
    assert advice in line


def test_a_session_installs_with_pips_settings_and_leaves_them_to_tt_wheels(host):
    """The real nox and noxfile, on a project whose one dependency is on pip's extra index."""
    for version in ("1.0", "2.0"):
        publish(host.root / "extra", "dependency", version)
    needs = "Requires-Dist: dependency\nProvides-Extra: container\nProvides-Extra: hub\n"
    files = {
        "tt_wheels-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: tt-wheels\nVersion: 1\n{needs}",
        "tt_wheels-1.data/scripts/tt-wheels": '#!/bin/sh\necho "index: $UV_INDEX."\n',
    }
    wheel = write_wheel(host.root, files, name="tt_wheels", version="1", tag=PURE)
    backend = f"import shutil\ndef build_editable(folder, *_):\n    shutil.copy({str(wheel)!r}, folder)\n"
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n[dependency-groups]\n'
    write_files(host.checkout, {"backend.py": f"{backend}    return {wheel.name!r}\n", "pyproject.toml": project})
    env = host.env | {"PIP_CONSTRAINT": str(write_files(host.root, {"pins": "dependency<2"}) / "pins")}
    command = [sys.executable, "-m", "nox", "-s", "tt-wheels"]
    done = subprocess.run(command, cwd=host.checkout, env=env, capture_output=True, text=True)
    assert done.stdout == "index: .\n", done.stderr
    assert list(host.checkout.glob(".nox/tt-wheels/lib/*/site-packages/dependency-1.0.dist-info"))
