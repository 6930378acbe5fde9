"""Which forgotten run-time sources are copied from the checkout into a wheel."""

from support.sandbox import write_files
from support.wheels import gcc, write_wheel
from tt_wheels.audit.sources import missing_sources
from tt_wheels.recipe.model import NamedSources
from tt_wheels.repair.restore import folder_reader, named_sources, restore_sources
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.reader import open_wheel

RULES = NamedSources(pattern=r"src/kernels/[\w/.]+\.cpp", root="demo", generated=["made_*"])


def restored_and_gaps(folder, names, shipped, checkout):
    strings = ", ".join(f'"src/kernels/{name}.cpp"' for name in names)
    library = gcc(folder / "a.so", f"const char *names[] = {{ {strings} }};")
    with open_wheel(write_wheel(folder, {"demo/a.so": library, **shipped})) as wheel:
        restored = restore_sources(wheel, RULES, named_sources(wheel, RULES), checkout, folder_reader(folder / "tree"))
        for file in restored:
            assert wheel.read(file.member) == (folder / "tree" / file.origin).read_bytes()
        gaps = {gap.subject: gap.severity for gap in missing_sources(Binaries(wheel), RULES, checkout)}
    return {file.member: file.needed_by for file in restored}, gaps


def test_all_that_a_named_kernel_needs_is_copied_and_nothing_else(tmp_path):
    shipped = {
        "demo/src/kernels/here.cpp": '#include "common.h"\n#include "made_later.h"\n#include "fixture.h"\n',
        "demo/src/other/common.h": "a namesake, which the file beside the kernel hides",
    }
    checkout = {
        "src/kernels/common.h": "",
        "src/kernels/lost.cpp": '#include "../one.h"\n',
        "src/one.h": '#include "arch/two.h"\n',
        "src/wormhole/arch/two.h": '#include "one.h"\n',
        "src/blackhole/arch/two.h": '#include "gone.h"\n',
        "src/kernels/unnamed.cpp": "",
        "src/kernels/made_later.h": "",
        "tests/fixture.h": "",
    }
    write_files(tmp_path / "tree", checkout)
    restored, gaps = restored_and_gaps(tmp_path, ["here", "lost", "dead"], shipped, list(checkout))
    assert restored == {
        "demo/src/kernels/common.h": "demo/src/kernels/here.cpp",
        "demo/src/kernels/lost.cpp": "demo/a.so",
        "demo/src/one.h": "demo/src/kernels/lost.cpp",
        "demo/src/wormhole/arch/two.h": "demo/src/one.h",
        "demo/src/blackhole/arch/two.h": "demo/src/one.h",
    }
    assert gaps == {"src/kernels/dead.cpp": "warning", "gone.h": "warning", "fixture.h": "warning"}


def test_nothing_is_taken_from_outside_the_checkout_or_put_outside_the_root(tmp_path):
    write_files(tmp_path, {"private.txt": "private", "tree/src/kernels/up.cpp": '#include "../../../top.h"\n'})
    write_files(tmp_path, {"tree/top.h": ""})
    (tmp_path / "tree/src/kernels/link.cpp").symlink_to(tmp_path / "private.txt")
    checkout = ["src/kernels/link.cpp", "src/kernels/up.cpp", "top.h"]
    restored, gaps = restored_and_gaps(tmp_path, ["link", "up"], {}, checkout)
    assert list(restored) == ["demo/src/kernels/up.cpp"]
    assert gaps == {"src/kernels/link.cpp": "fault", "../../../top.h": "warning"}
