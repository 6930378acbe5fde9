"""The real files of the default pins, from the user's index."""

from tt_wheels.network import index
from tt_wheels.recipe.recipes import load
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target


def download(project, version, folder, *, binary, sha256=None):
    folder.mkdir(parents=True, exist_ok=True)
    found = index.find_release(Runner(), Target("3.12"), project, version, binary=binary)
    name, _ = index.fetch(Runner(), found, folder, binary=binary, sha256=sha256)
    return folder / name


def official_ttnn(folder):
    pin = load().sources["tt-metal"]
    return download("ttnn", pin.version, folder, binary=True, sha256=pin.sha256)


def vllm_sdist(folder):
    pin = load().sources["vllm"]
    return download("vllm", pin.version, folder, binary=False, sha256=pin.sha256)
