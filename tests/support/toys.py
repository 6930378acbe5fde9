"""A whole set of toy projects under the real recipes' names, with an index of their own. It needs no network."""

import hashlib
import json
import shutil
import tarfile

import trustme

from support.sandbox import MINIATURES, Sandbox, write_files
from support.wheels import PURE, write_wheel

_AUTHORITY = trustme.CA().cert_pem.bytes()
TTNN = {
    "ttnn/__init__.py": """
import struct
bfloat16 = ROW_MAJOR_LAYOUT = None
class Tensor:
    def __init__(self, values, *_):
        self.values = values
    def to_list(self):
        return [struct.unpack("f", bytes(2) + struct.pack("f", value)[2:])[0] for value in self.values]
""",
    "ttnn/tt_metal/sfpi-version": f"sfpi_version='7.72.0'\nsfpi_x86_64_debian_deb_hash='{'ab' * 32}'\n",
}
VLLM = {
    "src/vllm/__init__.py": "GREETING = 'hello'\n",
    "src/vllm/platforms.py": """
import pkgutil
from importlib.metadata import entry_points
class UnspecifiedPlatform: ...
chosen = [plugin.load()() for plugin in entry_points(group="vllm.platform_plugins")]
current_platform = pkgutil.resolve_name(chosen[0])() if chosen else UnspecifiedPlatform()
""",
    "requirements/common.txt": "opencv-python-headless >= 4.13.0  # video\ntransformers >= 5.5.3\n",
    "requirements/cuda.txt": "-r common.txt\ntorch==2.11.0 # a comment\ntorchvision==0.26.0\n",
}
PLUGIN = {
    "src/vllm_tt_plugin/__init__.py": "class TTPlatform: ...\ndef choose(): return 'vllm_tt_plugin:TTPlatform'\n",
    "entry_points.txt": "[vllm.platform_plugins]\ntt = vllm_tt_plugin:choose\n",
    "docs/install-vllm-tt.sh": "# not vllm==0.1\nuv pip install vllm==0.25.1\n",
}
# The miniature's own adapter needs the real ttnn and torch.
ADAPTER = """
from pathlib import Path
from models.common.naming import PREFIX
PREFETCHER = (Path(__file__).parent / "prefetcher/prefetcher_config.yaml").read_text()
class LlamaForCausalLM: ...
"""
DEPENDENCIES = {
    ("numpy", "1.26.4"): [],
    ("numpy", "2.3.0"): [],
    ("pandas", "2.1.0"): ["numpy"],
    ("pandas", "2.2.0"): ["numpy"],
    ("opencv_python_headless", "4.11.0.86"): ["numpy"],
    ("opencv_python_headless", "4.13.0"): ["numpy>=2"],
    ("torch", "2.11.0"): [],
    ("torch", "2.14.0"): [],
    ("torchvision", "0.26.0"): [],
    ("torchvision", "0.25.0"): ["torch==2.11.0"],
    ("transformers", "5.12.1"): [],
    ("transformers", "5.20.0"): [],
}
RECIPES = """
[source.tt-metal]
version = "0.78.0"
[source.vllm]
version = "0.25.1"
[source.vllm-tt-plugin]
commit = "{plugin}"
[recipe.vllm]
imports = ["vllm"]
[recipe.tt-metal-models.tree]
requires = ["ttnn"]
[set.tt-metal-0-77.pins]
tt-metal = {{ version = "0.7.7" }}
vllm = {{ version = "0.7.7" }}
[set.tt-metal-0-79.pins]
tt-metal = {{ version = "0.7.9" }}
vllm = {{ version = "0.7.9" }}
"""


def toy_project(folder, name, files, *, version="1.0", requires=(), more=""):
    project = f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {json.dumps(list(requires))}\n{more}'
    backend = '[build-system]\nrequires = []\nbuild-backend = "toy_backend"\nbackend-path = ["."]\n'
    write_files(folder, {"pyproject.toml": backend + project, **files})
    shutil.copy(MINIATURES / "toy_backend.py", folder)
    return folder


class Toys(Sandbox):
    def __init__(self, root, index_url):
        super().__init__(root)
        self.index, self.recipes = root / "index", root / "recipes"
        self.env = {name: value for name, value in self.env.items() if not name.startswith(("UV_", "PIP_"))}
        self.env |= {"UV_DEFAULT_INDEX": f"{index_url}/index", "UV_CACHE_DIR": str(root / "uv"), "UV_NO_CONFIG": "1"}
        self.env |= {"UV_HTTP_RETRIES": "0", "PIP_CONFIG_FILE": "/dev/null", "TT_WHEELS_RECIPES": str(self.recipes)}
        # The toys need none of the system's authorities, which every call of uv would read.
        self.env = {name: value for name, value in self.env.items() if not name.endswith(("_CA_BUNDLE", "_CERT_DIR"))}
        self.env["SSL_CERT_FILE"] = str(write_files(root, {"authority.pem": _AUTHORITY}) / "authority.pem")
        for (name, version), requires in DEPENDENCIES.items():
            self.release(
                write_wheel(root / "files", {f"{name}.py": ""}, name=name, version=version, tag=PURE, requires=requires)
            )
        self.release_ttnn("0.78.0")
        self.release_vllm("0.25.1")
        self.metal = self.miniature("tt-metal")
        self.commit(self.metal, {"models/tt_transformers/tt/generator_vllm.py": ADAPTER}, tag="v0.78.0")
        self.plugin = toy_project(root / "plugin", "vllm-tt-plugin", PLUGIN, version="0.1.0")
        write_files(self.recipes, {"toys.toml": RECIPES.format(plugin=self.commit(self.plugin))})

    def reach_github(self):
        self.redirect("https://github.com/tenstorrent/tt-metal", self.metal.as_uri())
        self.redirect("https://github.com/tenstorrent/vllm-tt-plugin", self.plugin.as_uri())

    def release(self, file):
        folder = self.index / file.name.partition("-")[0].replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
        with (folder / "index.html").open("a") as page:
            page.write(
                f'<a href="{file.name}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}">{file.name}</a>\n'
            )
        return file

    def release_ttnn(self, version, files=TTNN):
        return self.release(
            write_wheel(
                self.root / "files", files, name="ttnn", version=version, tag=PURE, requires=["numpy<2", "pandas"]
            )
        )

    def vllm_tree(self, folder, version, files=None):
        requires = ["opencv-python-headless>=4.13.0", "transformers>=5.5.3"]
        return toy_project(folder, "vllm", {**VLLM, **(files or {})}, version=version, requires=requires)

    def release_vllm(self, version, files=None):
        info = {"PKG-INFO": f"Metadata-Version: 2.4\nName: vllm\nVersion: {version}\n"}
        tree = self.vllm_tree(self.root / f"files/vllm-{version}", version, {**info, **(files or {})})
        with tarfile.open(sdist := tree.with_name(f"{tree.name}.tar.gz"), "w:gz") as archive:
            archive.add(tree, tree.name)
        return self.release(sdist)

    def add_patch(self, source, name, text):
        return write_files(self.recipes / "patches" / source, {name: text}) / name

    def add_recipes(self, text):
        """In a folder of their own, so that they may lie on top of the toys' tables."""
        write_files(self.root / "more", {"more.toml": text})
        self.env["TT_WHEELS_RECIPES"] = f"{self.recipes}:{self.root / 'more'}"

    def build(self, *arguments, **options):
        return self.run("build", "--no-smoke", *arguments, **options)


def one_line_diff(path, old, new):
    return f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n"


GREETING_PATCH = one_line_diff("src/vllm/__init__.py", "GREETING = 'hello'", "GREETING = 'patched'")
