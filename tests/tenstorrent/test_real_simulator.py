"""Real kernels on a real simulator, with the real ttnn and vLLM and the miniature plugin and models tree.

These run only if TEST_SIMULATOR names a libttsim for Blackhole, and TEST_SFPI an archive of SFPI 7.67.0.
"""

import os
import zipfile

import pytest

from support.real import FLIP_ROPE, MODEL
from support.sandbox import Sandbox, write_files
from support.wheels import members

LIBRARY = os.environ.get("TEST_SIMULATOR")
SFPI = os.environ.get("TEST_SFPI")
ADD_KERNEL = "ttnn/ttnn/cpp/ttnn/operations/eltwise/binary_ng/device/kernels/compute/eltwise_binary_no_bcast.cpp"
RIGHT_ADD = b"BINARY_OP(cb_post_lhs.get_cb_id(), cb_post_rhs.get_cb_id()"
WRONG_ADD = b"BINARY_OP(cb_post_lhs.get_cb_id(), cb_post_lhs.get_cb_id()"
pytestmark = [
    pytest.mark.real,
    pytest.mark.xdist_group("real simulator"),
    pytest.mark.skipif(not LIBRARY or not SFPI, reason="TEST_SIMULATOR and TEST_SFPI name no files"),
]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("simulator"))


def simulated(box, *arguments, code=0):
    report = box.json(*arguments, f"--simulator={LIBRARY}", "--require=simulator", code=code)
    return next(level for level in report["levels"] if level["level"] == "simulator")


def build(box, *arguments, code=0):
    choices = ["--with=tt-sfpi", "--pin=tt-metal=0.76.0", f"--source=tt-sfpi={SFPI}"]
    return simulated(box, "build", *arguments, *choices, code=code)


def test_the_operations_pass_and_an_edited_add_kernel_fails_by_name(box):
    level = build(box, "ttnn", "tt-sfpi")
    assert level["status"] == "passed" and "not a card" in level["notes"][0]

    files = members(box.wheel("ttnn"))
    assert RIGHT_ADD in files[ADD_KERNEL]
    files[ADD_KERNEL] = files[ADD_KERNEL].replace(RIGHT_ADD, WRONG_ADD)
    edited = write_files(box.root / "edited", {box.wheel("tt-sfpi").name: box.wheel("tt-sfpi").read_bytes()})
    with zipfile.ZipFile(box.wheel("ttnn")) as old, zipfile.ZipFile(edited / box.wheel("ttnn").name, "w") as new:
        for member in old.infolist():
            new.writestr(member, files[member.filename], zipfile.ZIP_STORED)
    assert simulated(box, "smoke", edited, code=1)["reason"].startswith("add is wrong")


def test_a_model_that_is_computed_through_ttnn_passes_and_a_flipped_sign_fails(box):
    metal = box.miniature("tt-metal")
    box.miniature("vllm-tt-plugin")
    sources = ["--source=tt-metal-models=tt-metal", "--source=vllm-tt-plugin=vllm-tt-plugin", "--allow-mismatch"]
    level = build(box, *sources)
    assert [check["status"] for check in level["checks"]] == ["passed", "passed"]

    (metal / MODEL).write_text((metal / MODEL).read_text().replace(*FLIP_ROPE))
    level = build(box, *sources, code=1)
    assert [check["status"] for check in level["checks"]] == ["passed", "failed"]
    assert "not what the CPU computes, first the prefill" in level["reason"]
