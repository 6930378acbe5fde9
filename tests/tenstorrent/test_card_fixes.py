"""Hugepages, and the fixes that `doctor` prints. A fix runs only on a made-up root, with made-up programs."""

import re
import shutil
import subprocess

import pytest

from support.cards import COMPILER, PCI, made_up
from support.sandbox import write_files
from support.toys import TTNN
from support.wheels import PURE, write_wheel
from tt_wheels.tenstorrent import sfpi

BASH = shutil.which("bash")
POOL = "sys/kernel/mm/hugepages/hugepages-1048576kB"
MOUNTED = {"proc/mounts": "nodev /dev/hugepages-1G hugetlbfs rw,relatime,mode=777,pagesize=1024M 0 0\n"}
DRIVER = "sys/module/tenstorrent/version"
# PATH is empty, so these functions are all that a fix can call.
PROGRAMS = """
log() { echo "$*" >> calls; }
sudo() { "$@"; }
cat() { echo "$(< "$1")"; }
tee() { read -r pages; echo $((pages < MOST ? pages : MOST)) > "$1"; }
mktemp() { echo .; }
modprobe() { [ -e installed ] && log modprobe "$@"; }
make() { [ "$1" = dkms ] && : > installed && modprobe tenstorrent; }
for name in git mkdir mount lspci dmesg grep fuser pip chmod tt-wheels; do eval "$name() { log $name; }"; done
"""


@pytest.fixture(autouse=True)
def all_devices(monkeypatch):
    monkeypatch.delenv("TT_VISIBLE_DEVICES", raising=False)


def pool(pages, free):
    return {
        f"{PCI}/iommu_group/type": None,
        f"{POOL}/nr_hugepages": f"{pages}\n",
        f"{POOL}/free_hugepages": f"{free}\n",
    }


def fixes(host):
    return {row.name: row.mend for row in host.diagnose() if row.mend}


def paste(fix, host, most_pages=99):
    """Return whether the fix succeeds, and the programs that it calls."""
    subprocess.run([BASH, "-n", "-c", fix], check=True)
    inside_the_root = re.sub(r" /(?=\w)", " ./", fix)
    write_files(host.root, {"calls": ""})
    env = {"PATH": str(host.root / "no-programs"), "MOST": str(most_pages)}
    command = [BASH, "--norc", "-c", PROGRAMS + inside_the_root]
    done = subprocess.run(command, cwd=host.root, env=env, capture_output=True, text=True, check=False)
    assert not done.stderr
    return done.returncode == 0, (host.root / "calls").read_text().splitlines()


@pytest.mark.parametrize(
    ("card", "pages", "free", "files", "is_missing"),
    [
        ("p150a", 1, 1, {}, False),
        ("p150a", 1, 0, {"other": "page"}, True),
        ("p150a", 1, 0, {"tenstorrent": "page"}, False),
        ("p150a", 1, 0, {"tenstorrent": "", "other": "page"}, True),
        ("p300b", 1, 1, {}, True),
        ("p300b", 2, 0, {"tenstorrent": "page", "device_1_tenstorrent": "page"}, False),
        ("p300b", 2, 0, {"tenstorrent": "page", "channel_1_tenstorrent": "page"}, True),
    ],
)
def test_each_device_needs_a_free_page_or_its_own(tmp_path, card, pages, free, files, is_missing):
    host = made_up(tmp_path, pool(pages, free) | MOUNTED, cards=[card])
    write_files(host.root / "dev/hugepages-1G", files)
    assert ("memory" in fixes(host)) == is_missing


@pytest.mark.parametrize(
    ("changes", "most", "succeeds", "pages", "mounts"),
    [
        (pool(2, 2), 9, True, 2, True),
        (pool(0, 0), 9, True, 1, True),
        (pool(3, 0) | MOUNTED, 9, True, 4, False),
        (pool(1, 1) | MOUNTED | {f"{POOL}/resv_hugepages": "1\n"}, 9, True, 2, False),
        (pool(3, 0) | MOUNTED, 3, False, 3, False),
    ],
)
def test_the_pool_never_shrinks_and_the_grant_is_checked(tmp_path, changes, most, succeeds, pages, mounts):
    host = made_up(tmp_path, changes)
    succeeded, calls = paste(fixes(host)["memory"], host, most)
    assert (succeeded, "mount" in calls) == (succeeds, mounts)
    assert int((host.root / POOL / "nr_hugepages").read_text()) == pages


@pytest.mark.parametrize(
    ("changes", "calls"),
    [
        ({DRIVER: None, "installed": ""}, ["modprobe tenstorrent"]),
        ({DRIVER: None}, ["git", "modprobe tenstorrent"]),
        ({DRIVER: "1.34"}, ["git", "modprobe tenstorrent", "modprobe -r tenstorrent", "modprobe tenstorrent"]),
    ],
)
def test_the_fix_of_the_driver_loads_it(tmp_path, changes, calls):
    host = made_up(tmp_path, changes)
    assert paste(fixes(host)["driver"], host) == (True, calls)


def test_every_other_fix_can_be_pasted(tmp_path, monkeypatch):
    faults = {f"{PCI}/subsystem_vendor": "0x1af4", "proc/driver/tenstorrent/0/pids": "7", COMPILER: None}
    host = made_up(tmp_path, faults, cards=["p300b"], firmware="18.2")
    found = [
        fixes(made_up(tmp_path / "no-card", cards=[]))["card"],
        fixes(made_up(tmp_path / "no-node", {"dev/tenstorrent/0": None}))["driver"],
        sfpi.diagnose([], host.root).mend,
        sfpi.diagnose([write_wheel(tmp_path / "house", TTNN, name="ttnn", tag=PURE)], host.root).mend,
    ]
    monkeypatch.setattr("os.access", lambda *_: False)
    for visible in ("0", "0,$(wrong'"):
        monkeypatch.setenv("TT_VISIBLE_DEVICES", visible)
        assert fixes(host).keys() == {"card", "devices", "firmware", "permissions", "use"}
        found += fixes(host).values()
    for fix in found:
        assert paste(fix, host)[0], fix
