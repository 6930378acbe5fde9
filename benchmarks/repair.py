"""Repair the raw ttnn wheel beside stock auditwheel, and then one with ten times the content."""

from dataclasses import dataclass

from benchmarks.measure import measure, target
from support.raw_wheel import make_raw
from support.upstream import official_ttnn
from support.wheels import members, write_wheel


@dataclass(frozen=True)
class _Padded:
    """A file whose bytes are made only as it is written, so that ten copies fit in memory."""

    data: bytes
    padding: int

    def read_bytes(self):
        return self.data + bytes(self.padding)


def _result_size(folder):
    (wheel,) = folder.glob("*.whl")
    return wheel.stat().st_size


def _tenfold(raw, folder):
    """Write a wheel with ten copies of the package. Each copy has its own bytes, so none is skipped as a repeat."""
    name, version, *tag = raw.stem.split("-")
    content = members(raw)
    files = {}
    for number in range(10):
        for member, data in content.items():
            if ".dist-info/" not in member:
                files[f"copy{number}/{member}"] = _Padded(data, number)
    return write_wheel(folder, files, name=name, version=version, tag="-".join(tag))


def run(folder):
    raw = make_raw(official_ttnn(folder), folder / "raw", developer_tree=False)
    for program in ("auditwheel", "tt-wheels"):  # so that both have their bytecode
        measure(program, "repair", "--help")
    stock = measure("auditwheel", "repair", raw, "-w", folder / "stock")
    ours = measure("tt-wheels", "repair", raw, "-w", folder / "ours")
    large = measure("tt-wheels", "repair", _tenfold(raw, folder / "ten"), "-w", folder / "large")
    stock_size = _result_size(folder / "stock")
    our_size = _result_size(folder / "ours")
    print(f"auditwheel: {stock}, {stock_size / 1e6:.1f} MB result")
    print(f"tt-wheels:  {ours}, {our_size / 1e6:.1f} MB result")
    print(f"tt-wheels, ten times the content: {large}")
    return [
        target("auditwheel's wall time over ours", stock.wall / ours.wall, least=15),
        target("auditwheel's CPU time over ours", stock.cpu / ours.cpu, least=9),
        target("our size over auditwheel's", our_size / stock_size, most=1),
        target("our memory in MB", ours.megabytes, most=512),
        target("CPU time for ten times the content", large.cpu / ours.cpu, most=10),
        target("memory for ten times the content", large.megabytes / ours.megabytes, most=2),
    ]
