"""Build vLLM's empty target beside the stock build, each with an empty uv cache, and from the unpacked sdist."""

import shutil
import subprocess

from benchmarks.measure import measure, target
from support.upstream import vllm_sdist
from support.wheels import members, python_312
from tt_wheels.recipe.recipes import load

# Our side is the pipeline's own way from the sdist to the audited wheel, without the lock of the whole set.
_OURS = """
import shutil, sys
from pathlib import Path
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.reporter import Reporter
from tt_wheels.build.steps.make import make_wheel
from tt_wheels.build.planning.plan import Choices, asking_the_index, make_plan
from tt_wheels.build.steps.prepare import prepare
from tt_wheels.recipe.recipes import load
from tt_wheels.builders.workspace import BuildOptions
sdist, out = sys.argv[1], Path(sys.argv[2])
reporter = Reporter(out / "logs")
plan = make_plan(load(), Choices(["vllm"], sources=[f"vllm={sdist}"]), asking_the_index(reporter))
prepared = prepare(plan.wheels[0], StepCache(out, "vllm", reporter), BuildOptions())
shutil.copy(make_wheel(prepared).path, out)
"""


def _package_files(folder):
    return {name: data for name, data in members(next(folder.glob("*.whl"))).items() if ".dist-info/" not in name}


def run(folder):
    sdist = vllm_sdist(folder)
    subprocess.run(["tar", "xf", sdist], cwd=folder, check=True)
    # With no cargo, the stock build does not spend time on its optional Rust parts.
    env = {
        "UV_CACHE_DIR": str(folder / "uv-stock"),
        "VLLM_TARGET_DEVICE": "empty",
        "CARGO": "/nonexistent",
        "RUSTC": "/nonexistent",
    }
    tree = folder / f"vllm-{load().sources['vllm'].version}"
    unpacked = shutil.copytree(tree, folder / "unpacked" / tree.name, symlinks=True)  # stock writes into `tree`
    stock = measure("uv", "build", "--wheel", "--python", python_312(), "-o", folder / "stock", tree, env=env)
    ours = measure("python", "-c", _OURS, sdist, folder / "ours", env={"UV_CACHE_DIR": str(folder / "uv-ours")})
    measure("python", "-c", _OURS, unpacked, folder / "from-folder", env={"UV_CACHE_DIR": str(folder / "uv-ours")})
    from_archive, from_folder = (members(next(folder.glob(f"{name}/*.whl"))) for name in ("ours", "from-folder"))
    theirs, mine = _package_files(folder / "stock"), _package_files(folder / "ours")
    differing = sorted(name for name in {*theirs, *mine} if theirs.get(name) != mine.get(name))
    print(f"stock:     {stock}\ntt-wheels: {ours}\n{len(mine)} files; differing: {differing or 'none'}")
    return [
        target("the stock build's time over ours", stock.wall / ours.wall, least=3),
        target("differing files", len(differing), most=0),
        target("members that differ once it is unpacked", len(from_archive.items() ^ from_folder.items()), most=0),
    ]
