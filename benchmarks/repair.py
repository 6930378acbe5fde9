"""Repair the raw ttnn wheel beside stock auditwheel, and then a wheel with ten times the content."""

from benchmarks.measure import measure, target
from support.raw_wheel import make_raw
from support.upstream import official_ttnn
from support.wheels import members, write_wheel


def _tenfold(raw, folder):
    """Ten copies of the package, each with bytes of its own, so that none can be skipped as a repeat."""
    name, version, *tag = raw.stem.split("-")
    content = {member: data for member, data in members(raw).items() if ".dist-info/" not in member}

    class Copy:
        def __init__(self, data, number):
            self.data, self.number = data, number

        def read_bytes(self):
            return self.data + bytes(self.number)

    files = {f"copy{n}/{member}": Copy(data, n) for n in range(10) for member, data in content.items()}
    return write_wheel(folder, files, name=name, version=version, tag="-".join(tag))


def run(folder):
    raw = make_raw(official_ttnn(folder), folder / "raw", developer_tree=False)
    for program in ("auditwheel", "tt-wheels"):  # so that both have their bytecode
        measure(program, "repair", "--help")
    stock = measure("auditwheel", "repair", raw, "-w", folder / "stock")
    ours = measure("tt-wheels", "repair", raw, "-w", folder / "ours")
    large = measure("tt-wheels", "repair", _tenfold(raw, folder / "ten"), "-w", folder / "large")
    stock_size, our_size = (next((folder / name).glob("*.whl")).stat().st_size for name in ("stock", "ours"))
    print(f"auditwheel: {stock}, {stock_size / 1e6:.1f} MB result")
    print(f"tt-wheels:  {ours}, {our_size / 1e6:.1f} MB result")
    print(f"tt-wheels, ten times the content: {large}")
    return [
        target("auditwheel's CPU time over ours", stock.cpu / ours.cpu, least=5),
        target("our size over auditwheel's", our_size / stock_size, most=1),
        target("our memory in MB", ours.megabytes, most=512),
        target("CPU time for ten times the content", large.cpu / ours.cpu, most=10),
        target("memory for ten times the content", large.megabytes / ours.megabytes, most=2),
    ]
