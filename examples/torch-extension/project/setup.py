import importlib.util
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

# Importing ttnn would start its runtime, and only its folder is needed.
ttnn = Path(importlib.util.find_spec("ttnn").origin).parent
extension = CppExtension(
    "tt_torch_tiles", ["tt_torch_tiles.cpp"], libraries=["tt_metal"], library_dirs=[str(ttnn / "build/lib")]
)
setup(ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
