"""Tiny wheels, written with `zipfile` and gcc rather than with the code under test."""

import base64
import csv
import hashlib
import io
import platform
import subprocess
import sysconfig
import zipfile
from pathlib import Path

from uv import find_uv_bin

from tt_wheels.system.python import Target, find_python

ARCH = platform.machine()
LINUX = f"py3-none-linux_{ARCH}"
PURE = "py3-none-any"
SCRIPTS = Path(sysconfig.get_path("scripts"))


def record_row(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return [name, f"sha256={digest}", str(len(data))]


def write_wheel(folder, files, *, name="demo", version="1.0", tag=LINUX, requires=(), modes=(), respell=None):
    """Write a wheel. `files` maps members to text, bytes or paths, and `respell` rewrites the text of RECORD."""
    info = f"{name}-{version}.dist-info"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{info}/METADATA": head + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: false\nTag: {tag}\n",
        **files,
    }
    folder.mkdir(parents=True, exist_ok=True)
    path, rows = folder / f"{name}-{version}-{tag}.whl", []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            data = content.read_bytes() if hasattr(content, "read_bytes") else content
            data = data.encode() if isinstance(data, str) else data
            entry = zipfile.ZipInfo(member, (2020, 2, 2, 2, 2, 2))
            entry.external_attr = dict(modes).get(member, 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            rows.append(record_row(member, data))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, [f"{info}/RECORD", "", ""]])
        archive.writestr(f"{info}/RECORD", (respell or str)(text.getvalue()))
    return path


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def gcc(path, code, *flags, needs=(), rpath=None, runpath=None, shared=True):
    """Compile C code into a library, whose soname is its file name, or into a program."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-o", path, "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *needs]
    command += ["-shared", "-fPIC", f"-Wl,-soname,{path.name}"] if shared else ["-Wl,--allow-shlib-undefined"]
    command += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    command += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    subprocess.run([*command, *flags], input=code, text=True, check=True)
    return path


def for_another_cpu(path):
    """Return the file's bytes, marked as RISC-V."""
    data = path.read_bytes()
    return data[:18] + (243).to_bytes(2, "little") + data[20:]


def uv(*arguments, **options):
    return subprocess.run([find_uv_bin(), *arguments], check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def python_312():
    return find_python(Target("3.12")).executable


def venv_with(folder, *requirements):
    uv("venv", "--quiet", "--clear", "--python", python_312(), folder)
    if requirements:
        uv("pip", "install", "--quiet", "--python", folder / "bin/python", *requirements)
    return folder / "bin/python"


def run_python(python, code):
    """Run the code in a bare environment, which gives the wheel no help, and return its output."""
    env = {"PATH": "/usr/bin:/bin", "HOME": str(python.parents[1]), "OMPI_MCA_btl": "self"}
    done = subprocess.run([python, "-I", "-c", code], cwd=python.parents[1], env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
