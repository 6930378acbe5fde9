"""An official wheel gets the kernels that it forgot, from its own release's tag and from no other commit."""

import hashlib

import pytest

from support.sandbox import write_files
from support.toys import TTNN
from support.wheels import gcc, members, write_wheel

KERNEL = "tt_metal/fabric/kernels/router.cpp"
HEADER = "tt_metal/fabric/routes.hpp"
BUILD = ["ttnn", "--pin=tt-metal=0.90.0"]


@pytest.fixture
def official(toys):
    library = gcc(toys.root / "libmetal.so", f'const char *kernel = "{KERNEL}";')
    files = {**TTNN, "ttnn/libmetal.so": library}
    wheel = toys.release(write_wheel(toys.root / "files", files, name="ttnn", version="0.90.0"))
    release = {KERNEL: b'#include "../routes.hpp"\r\n// \xff\n', HEADER: "// of the release\n"}
    commit = toys.commit(toys.metal, release, tag="v0.90.0")
    toys.commit(toys.metal, {HEADER: "// of a later commit\n"})
    return wheel, commit


def test_they_are_added_once_the_tag_can_be_reached_and_then_need_no_network(toys, official):
    wheel, commit = official
    assert "are not added" in toys.build(*BUILD, "--strict")
    assert toys.wheel("ttnn").read_bytes() == wheel.read_bytes()

    offline = (toys.root / "gitconfig").read_text()
    toys.reach_github()
    toys.build(*BUILD, "tt-metal-models", "--source=tt-metal-models=tt-metal")
    shipped = members(toys.wheel("ttnn"))
    assert shipped[f"ttnn/{KERNEL}"] == (toys.metal / KERNEL).read_bytes()
    assert shipped[f"ttnn/{HEADER}"] == b"// of the release\n"
    record = toys.record("ttnn")
    assert record["restored_from"] == commit and [file["origin"] for file in record["restored"]] == [KERNEL, HEADER]
    assert record["official"] and record["version"].startswith("0.90.0+h")
    toys.run("verify", "--rebuild")

    write_files(toys.root, {"gitconfig": offline})
    toys.build(*BUILD)
    assert toys.record("ttnn")["sha256"] == record["sha256"]


@pytest.mark.parametrize("mistake", ["the tag has moved", "only a branch has its name"])
def test_another_commit_gives_none(toys, official, mistake):
    wheel, commit = official
    toys.reach_github()
    toys.git(toys.metal, "tag", "--delete", "v0.90.0")
    toys.git(toys.metal, "tag" if mistake == "the tag has moved" else "branch", "v0.90.0")
    sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
    toys.add_recipes(f'[source.tt-metal]\nversion = "0.90.0"\ncommit = "{commit}"\nsha256 = "{sha256}"')
    toys.build("ttnn")
    assert toys.wheel("ttnn").read_bytes() == wheel.read_bytes()
