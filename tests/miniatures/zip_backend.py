"""A build backend that zips build/package of the compiled checkout, as a wheel for plain Linux."""

import base64
import hashlib
import os
import platform
import sys
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    package = Path(os.environ["TT_FROM_PRECOMPILED_DIR"], "build/package")
    (info,) = package.glob("*.dist-info")
    python = f"cp3{sys.version_info.minor}"
    tag = f"{python}-{python}-linux_{platform.machine()}"
    name = f"{info.stem}-{tag}.whl"
    rows = []
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(filter(Path.is_file, package.rglob("*"))):
            if file == info / "RECORD":
                continue
            data = file.read_bytes()
            if file == info / "WHEEL":
                data = f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
            member = str(file.relative_to(package))
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.append(f"{member},sha256={digest},{len(data)}\n")
            archive.writestr(member, data)
        archive.writestr(f"{info.name}/RECORD", "".join(rows) + f"{info.name}/RECORD,,\n")
    return name
