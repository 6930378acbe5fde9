import pytest

from support.sandbox import write_files
from support.wheels import ARCH, LINUX, PURE, gcc, write_wheel
from tt_wheels.audit import audit
from tt_wheels.recipe.model import Recipe
from tt_wheels.wheel.reader import open_wheel

PORTABLE = f"cp312-cp312-manylinux_2_34_{ARCH}"
GETTID = "#define _GNU_SOURCE\n#include <unistd.h>\nint f() { return gettid(); }"


def findings(tmp_path, files, *, tag=PORTABLE, rules=None, **options):
    path = write_wheel(tmp_path, files, tag=tag)
    with open_wheel(path) as wheel:
        report = audit(path, wheel, Recipe.model_validate({"audit": rules or {}}), **options)
    return {(finding.severity, finding.code, finding.subject) for finding in report.findings}


def test_one_screen_gives_the_tag_its_symbol_and_the_hosts_part(box):
    wheel = write_wheel(box.root, {"demo/a.so": gcc(box.root / "a.so", GETTID), "demo/a.py": ""}, tag=PORTABLE)
    before = wheel.read_bytes()
    output = box.run("audit", wheel)
    for text in (
        ": sound",
        f"manylinux_2_31_{ARCH}, since demo/a.so needs gettid@GLIBC_2.30",
        "libc.so.6",
        "host binaries",
    ):
        assert text in output
    assert wheel.read_bytes() == before


@pytest.mark.parametrize("tag", [LINUX, PURE, f"py3-none-manylinux2014_{ARCH}"])
def test_a_tag_that_the_contents_do_not_earn_fails(tmp_path, tag):
    assert findings(tmp_path, {"a.so": gcc(tmp_path / "a.so", GETTID)}, tag=tag) == {
        ("fault", "tag", tag.split("-")[2])
    }


def test_metadata_must_agree_with_the_file_name(tmp_path):
    files = {
        "demo-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py2-none-any\n",
        "demo-1.0.dist-info/METADATA": "Name: demo\nVersion: 2\n",
    }
    assert findings(tmp_path, files) == {("fault", "tag", "WHEEL"), ("fault", "metadata", "METADATA")}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.cpython-310-x86_64-linux-gnu.so", ""),
        ("a.cpython-312-x86_64-linux-gnu.so", 'char *s = "/usr/include/python3.10/object.h";'),
    ],
)
def test_an_extension_for_another_minor_fails(tmp_path, name, code):
    assert findings(tmp_path, {name: gcc(tmp_path / "a.so", code)}) == {("fault", "python-version", name)}


def test_libpython_static_tls_and_stray_rpaths_are_flagged(tmp_path):
    tls = '__thread int x __attribute__((tls_model("initial-exec"))); int f() { return x; }'
    files = {
        "a.so": gcc(tmp_path / "a.so", "", needs=[gcc(tmp_path / "libpython3.12.so.1.0", "")]),
        "b.so": gcc(tmp_path / "b.so", tls, "-Wl,-z,execstack", rpath="$ORIGIN/nowhere"),
        "c.so": gcc(tmp_path / "c.so", "", rpath="/home/build"),
    }
    assert findings(tmp_path, files) == {
        ("fault", "libpython", "a.so"),
        ("warning", "static-tls", "b.so"),
        ("warning", "executable-stack", "b.so"),
        ("warning", "stray-rpath", "b.so"),
        ("fault", "stray-rpath", "c.so"),
    }


def test_a_budget_fails_with_the_largest_parts(box):
    write_files(box.root, {"mine/demo.toml": '[source.demo]\nversion = "1"\n[recipe.demo.audit]\nmax-mb = 0.0001\n'})
    output = box.run(
        "audit", write_wheel(box.root, {"a.so": gcc(box.root / "a.so", "")}, tag=PORTABLE), "--recipes=mine", code=1
    )
    assert "over the budget of 0.0001: host binaries" in output


def test_who_may_fail_on_a_missing_source(tmp_path):
    names = ", ".join(f'"src/kernels/{name}.cpp"' for name in ("here", "lost", "dead"))
    files = {
        "demo/a.so": gcc(tmp_path / "a.so", f"const char *names[] = {{ {names} }};"),
        "demo/src/kernels/here.cpp": '#include "inc/one.h"\n#include "made_later.h"\n#include <vector>\n',
        "demo/src/inc/one.h": '  # include "../two.h"\n',
    }
    rules = {
        "named-sources": {"pattern": r"src/kernels/\w+\.cpp", "root": "demo", "generated": ["made_*"]},
        "required": ["demo/data.txt"],
    }
    checkout = ["src/kernels/lost.cpp", "src/two.h", "data.txt"]

    def faults(**options):
        found = findings(tmp_path, files, **options)
        assert {subject for _, _, subject in found} == {
            "src/kernels/lost.cpp",
            "src/kernels/dead.cpp",
            "../two.h",
            "demo/data.txt",
        }
        return {subject for severity, _, subject in found if severity == "fault"}

    assert faults(rules=rules, checkout=checkout) == {"src/kernels/lost.cpp", "../two.h", "demo/data.txt"}
    assert faults(rules={**rules, "known": ["missing-source:*lost.cpp", "required"]}, checkout=checkout) == {"../two.h"}
    assert faults(rules=rules, checkout=[]) == faults(rules=rules, checkout=checkout, official=True) == set()
