"""The two other routes to a ttnn of one's own, on the miniature of tt-metal."""

import os
import subprocess

import pytest

from support import image
from support.metal import OBJECTS, TRACY_PATCH, build, has_the_forgotten_sources, works_without_its_tree
from support.sandbox import lack, need, snapshot, write_files
from support.toys import one_line_diff
from support.wheels import gcc, members, python_312
from tt_wheels.build.planning.plan import Choices, make_plan
from tt_wheels.builders.container import engine
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.recipe.recipes import load
from tt_wheels.records import SourceFacts, SourceRecord
from tt_wheels.system.cache.keys import key_of


@pytest.mark.slow
def test_the_prebuilt_route_changes_no_byte_of_the_checkout(box, metal):
    assert "is not compiled" in build(box, "--prebuilt", code=1)
    path = f"{python_312().parent}:{os.environ['PATH']}"
    command = ["./build_metal.sh", "--without-distributed"]
    subprocess.run(command, cwd=metal, env={**box.env, "PATH": path}, check=True, capture_output=True)
    before = snapshot(metal)
    patch = write_files(box.root, {"mine/patches/tt-metal/2.patch": TRACY_PATCH}) / "mine/patches/tt-metal/2.patch"
    assert "would need a recompile" in build(box, "--prebuilt", code=1)
    line = (metal / "ttnn/ttnn/__init__.py").read_text().strip()
    patch.write_text(one_line_diff("ttnn/ttnn/__init__.py", line, f"{line}  # patched"))
    assert "packaged from a compiled checkout" in build(box, "--prebuilt")
    assert snapshot(metal) == before and b"# patched" in members(box.wheel("ttnn"))["ttnn/__init__.py"]
    has_the_forgotten_sources(box)

    with (box.root / "mine/small.toml").open("a") as file:  # a new rule, once the working tree is gone
        file.write('[recipe.ttnn.audit.named-sources]\ngenerated = ["other.h"]\n')
    build(box, "--prebuilt")
    assert len(list(box.cache.glob("logs/*/*-ttnn-build-the-wheel.log"))) == 1
    works_without_its_tree(box)


@pytest.mark.slow
def test_prebuilt_refuses_another_python_and_warns_if_it_cannot_tell(box, metal):
    for name in ("_ttnn.so", "libtt_metal.so"):
        gcc(metal / "build/lib" / name, "")
    write_files(metal, {"runtime/x": ""})
    assert "nothing tells which Python" in build(box, "--prebuilt")
    write_files(metal, {"build/CMakeCache.txt": "_Python3_INCLUDE_DIR:INTERNAL=/usr/include/python3.10\n"})
    assert "compiled for Python 3.10" in build(box, "--prebuilt", code=1)


@pytest.mark.slow
def test_the_container_route_runs_cibuildwheel_under_podman(box, metal):
    need("podman", "runc")
    if os.geteuid():
        lack("the test's podman settings need root")
    box.env |= image.make_image(box.root / "podman", box.env)
    assert "docker buildx bake" in build(box, "--container", code=3)
    assert "built in a container" in build(box, "--container", f"--image={image.NAME}")
    log = next(box.cache.glob("logs/*/*-build-in-*")).read_text()
    assert "-m tt_wheels repair" in log and "vendored /project/build_Release/lib/libtracy.so" in log
    assert log.count("Building CXX object") == OBJECTS and box.record("ttnn")["vendored"]
    works_without_its_tree(box)


def test_cibuildwheels_variables_are_in_the_key_and_their_secrets_nowhere(box, monkeypatch):
    (planned,) = make_plan(load(), Choices(names=["ttnn"], route="container"), newest=None).wheels
    monkeypatch.setattr(engine, "image_id", lambda image: None)  # no container engine is asked
    workspace = planned.builder.workspace(planned.job, box.cache, BuildOptions())
    seen = []
    for name, value in [
        ("CIBW_BUILD_FRONTEND", "pip"),
        ("CIBW_ENVIRONMENT", "HF_TOKEN=hunter2"),
        ("CIBW_ENVIRONMENT_PASS_LINUX", "MINE"),
        ("MINE", "hunter2"),
        ("MINE", "hunter2, changed"),
    ]:
        monkeypatch.setenv(name, value)
        request = planned.builder.request(workspace, None, SourceFacts(source=SourceRecord(kind="path", location="x")))
        tools = planned.builder.recorded_tools(request)
        assert key_of(request) not in seen and "hunter2" not in str(tools)
        seen.append(key_of(request))
    assert tools["$CIBW_BUILD_FRONTEND"] == "pip" and "$CIBW_ENVIRONMENT" in tools
