import importlib.util
from pathlib import Path

from setuptools import Extension, setup

# Importing ttnn would start its runtime, and only its folder is needed.
ttnn = Path(importlib.util.find_spec("ttnn").origin).parent
extension = Extension("tt_tiles", ["tt_tiles.cpp"], libraries=["tt_metal"], library_dirs=[str(ttnn / "build/lib")])
setup(ext_modules=[extension])
