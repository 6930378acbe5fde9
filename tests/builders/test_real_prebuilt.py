"""`--prebuilt` on the real ttnn, made raw, with kernels that only the checkout has. Nothing is compiled."""

import zipfile

import pytest

from support.raw_wheel import make_compiled_checkout
from support.upstream import download

pytestmark = pytest.mark.real
FORGOTTEN = [
    "tt_metal/impl/dispatch/kernels/cq_common.hpp",  # the next one includes it
    "tt_metal/impl/dispatch/kernels/cq_dispatch.cpp",
    "tt_metal/impl/dispatch/kernels/cq_prefetch.cpp",
    "ttnn/cpp/ttnn/operations/matmul/device/kernels/compute/bmm_large_block_zm_fused_bias_activation.cpp",
]


def test_kernels_that_packaging_forgot_come_back_and_the_mock_passes(box):
    official = download("ttnn", "0.81.1", box.root, binary=True)
    checkout = make_compiled_checkout(official, box.root / "raw", forgotten=FORGOTTEN)
    box.commit(checkout, tag="v0.81.1")

    built = box.json("build", "ttnn", "--prebuilt", f"--source=tt-metal={checkout}", "--require=mock")

    record = box.record("ttnn")
    assert record["route"] == "prebuilt"
    assert [file["origin"] for file in record["restored"]] == FORGOTTEN
    with zipfile.ZipFile(official) as theirs, zipfile.ZipFile(box.wheel("ttnn")) as ours:
        for name in FORGOTTEN:
            assert ours.read(f"ttnn/{name}") == theirs.read(f"ttnn/{name}")
    (mock,) = [level for level in built["levels"] if level["level"] == "mock"]
    assert mock["status"] == "passed"
