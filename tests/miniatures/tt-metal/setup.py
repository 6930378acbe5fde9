"""Packages what build_metal.sh compiled. Like upstream's, it renames the extension without looking at it."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CopyCompiled(build_ext):
    def build_extension(self, extension):
        tree = Path(os.environ.get("TT_FROM_PRECOMPILED_DIR", "."))
        libraries = tree / "build/lib"
        if "CIBUILDWHEEL" in os.environ:
            command = ["./build_metal.sh", "--without-distributed", "--build-type", os.environ["CIBW_BUILD_TYPE"]]
            subprocess.run(command, check=True)
            libraries = Path(f"build_{os.environ['CIBW_BUILD_TYPE']}/lib")
        target = Path(self.get_ext_fullpath(extension.name))
        (target.parent / "build/lib").mkdir(parents=True)
        shutil.copy(libraries / "_ttnn.so", target)
        for library in libraries.glob("libtt*"):  # libtracy is left behind, for repair to find
            shutil.copy(library, target.parent / "build/lib")
        for folder in ("runtime/hw", "tt_metal/kernels", "tt_metal/pre-compiled", "tt_metal/hw/inc"):
            if (tree / folder).exists():
                shutil.copytree(tree / folder, target.parent / folder)


setup(
    use_scm_version=True,
    packages=["ttnn"],
    package_dir={"": "ttnn"},
    ext_modules=[Extension("ttnn._ttnn", [])],
    cmdclass={"build_ext": CopyCompiled},
)
