"""Repair and slim on the real ttnn, and on other projects' published files."""

import re
import shutil

import pytest

from support.raw_wheel import make_raw
from support.upstream import download, official_ttnn
from support.wheels import run_python, venv_with

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("real repair")]
COMPUTE = """
import ttnn
value = ttnn.Tensor([3.14159], [1], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT).to_list()
print("RESULT", value, open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    return official_ttnn(tmp_path_factory.mktemp("official"))


@pytest.mark.parametrize("developer_tree", [False, True])
def test_a_raw_ttnn_is_repaired(box, official, developer_tree):
    raw = make_raw(official, box.root / "raw", developer_tree=developer_tree)
    if developer_tree:
        assert "from outside the venv" in box.run("smoke", raw.parent, code=1)
    output = box.run("repair", raw)
    (wheel,) = box.house.glob("*.whl")
    assert wheel.name == official.name and output.count("vendored") == 7 and ".elf" not in output
    if not developer_tree:
        shutil.rmtree(box.root / "raw/tree")
        assert box.json("audit", wheel)["wheels"][0]["platform"] in official.name  # auditwheel gave that name
    result = run_python(venv_with(box.root / "venv", wheel), COMPUTE)
    assert "RESULT [3.140625]" in result and "/raw/tree" not in result
    for library in ("_ttnncpp", "libtt_metal", "libtt-umd", "libtracy", "libmpi", "libhwloc"):
        assert len(set(re.findall(rf"/\S*/{library}[-.]\S*", result))) == 1


def test_the_slim_ttnn_is_small_and_passes_the_smoke_test(box):
    output = box.run("build", "ttnn", "--slim", "--require=mock")
    assert box.record("ttnn")["size"] <= 47e6 and "debug sections of 1112 firmware files" in output
    assert "not run: mesh opens" not in output


def test_the_official_ttnn_is_sound_with_warnings(box, official):
    (report,) = box.json("audit", official)["wheels"]
    missing = [
        f["subject"] for f in report["findings"] if f["code"] == "missing-source" and f["subject"].endswith(".cpp")
    ]
    assert len(missing) == 31 and "@GLIBC_2.34" in report["platform_reason"]
    assert {"duplicate", "licence", "static-tls", "stray-rpath"} < {finding["code"] for finding in report["findings"]}


@pytest.mark.parametrize(
    ("project", "version", "code", "expected"),
    [
        ("numpy", "1.26.4", "import numpy; print(numpy.linalg.inv([[2.0]]))", "[[0.5]]"),
        (
            "pillow",
            "11.0.0",
            "import io, PIL.Image as I; I.new('RGB', (3, 3)).save(f := io.BytesIO(), 'webp'); print(I.open(f).size)",
            "(3, 3)",
        ),
        (
            "psycopg2-binary",
            "2.9.10",
            "import psycopg2.extensions as e; print(e.parse_dsn('dbname=a'))",
            "{'dbname': 'a'}",
        ),
    ],
)
@pytest.mark.parametrize("options", [[], ["--slim"]])
def test_a_published_wheel_that_already_vendors_still_works(box, project, version, code, expected, options):
    published = download(project, version, box.root, binary=True)
    assert "vendored" not in box.run("repair", published, *options)
    (wheel,) = box.house.glob("*.whl")
    box.run("audit", wheel)
    assert run_python(venv_with(box.root / "venv", "--no-cache", wheel), code) == expected
