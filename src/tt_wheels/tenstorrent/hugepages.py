"""The hugepages of 1 GB that each PCI device needs on a host without an IOMMU."""

import re
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.records import Diagnosis

_POOL = "sys/kernel/mm/hugepages/hugepages-1048576kB"
_FOLDER = "dev/hugepages-1G"
MOUNT_HUGEPAGES = f"sudo mkdir -p /{_FOLDER} && sudo mount -t hugetlbfs -o pagesize=1G,mode=0777 nodev /{_FOLDER}"
# ttnn's driver library passes over a mount from any other source, such as `none`.
_MOUNTED = re.compile(rf"(?m)^(nodev|hugetlbfs) /{_FOLDER} hugetlbfs \S*pagesize=(1G|1024M)\b")


def _count(root: Path, kind: str) -> int:
    file = root / _POOL / f"{kind}_hugepages"
    if not file.exists():
        return 0
    return int(file.read_text())


def _has_own_page(root: Path, number: int) -> bool:
    """Tell whether an earlier run left this device's page in its file, where the next run finds it."""
    name = "tenstorrent"
    if number != 0:
        name = f"device_{number}_tenstorrent"
    try:
        return (root / _FOLDER / name).stat().st_size > 0  # a failed run leaves an empty file
    except OSError:
        return False


def _grow_to(pages: int) -> str:
    """Return commands that grow the pool. The kernel silently grants fewer pages if memory is fragmented."""
    file = f"/{_POOL}/nr_hugepages"
    complain = f"echo 'The kernel granted too few: boot with hugepagesz=1G hugepages={pages}'; false"
    return f'echo {pages} | sudo tee {file} && if [ "$(cat {file})" -lt {pages} ]; then {complain}; fi'


def diagnose(root: Path, numbers: Sequence[int], mounts: str) -> Diagnosis:
    """Judge the pool for the devices that have these numbers in /dev/tenstorrent."""
    pool = _count(root, "nr")
    free = _count(root, "free") - _count(root, "resv")
    usable = free + sum(_has_own_page(root, number) for number in numbers)
    found = f"no IOMMU; {usable} of {pool} hugepages of 1 GB are usable, and ttnn needs {len(numbers)}"
    fixes = []
    if not _MOUNTED.search(mounts):
        found += f"; none are mounted from nodev or hugetlbfs at /{_FOLDER}"
        fixes.append(MOUNT_HUGEPAGES)
    if usable < len(numbers):
        fixes.append(_grow_to(pool + len(numbers) - usable))
    return Diagnosis(purpose="device", name="memory", found=found, mend=" && ".join(fixes) or None)
