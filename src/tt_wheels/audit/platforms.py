"""Judge whether a wheel's platform tags are true. Only the wheel's files are read, so any host can do this."""

from collections.abc import Callable, Iterator

from tt_wheels.audit.findings import fault, warning
from tt_wheels.elf import policy
from tt_wheels.elf.policy import System
from tt_wheels.elf.reader import is_extension, is_for_cpu, is_loadable
from tt_wheels.records import Finding
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.loader import without_optional_cpu_marks


def _platforms(wheel: Wheel) -> list[str]:
    return sorted({tag.platform for tag in wheel.tags})


def _system_to_judge(platform: str) -> System | None:
    if platform == "any":  # it must then run here too
        return policy.host()
    system = policy.system_of(platform)
    if system and policy.has_policies(system):
        return system
    return None


def tagged_systems(wheel: Wheel) -> list[System]:
    """Return the systems in the wheel's tags that can be judged, with the host's system first."""
    systems = []
    for platform in _platforms(wheel):
        system = _system_to_judge(platform)
        if system and system not in systems:
            systems.append(system)
    return sorted(systems, key=lambda system: system != policy.host())


def foreign_extension_findings(wheel: Wheel, systems: list[System]) -> Iterator[Finding]:
    """Yield a fault for each extension for another CPU. Other ELF files for that CPU are data, such as firmware."""
    cpus = sorted({system.cpu for system in systems})
    for name, member in wheel.members.items():
        if not name.endswith(".so") or not is_loadable(member.head):
            continue
        is_foreign = not any(is_for_cpu(member.head, cpu) for cpu in cpus)
        if is_foreign and is_extension(wheel.on_disk(name), name):
            message = f"{name} is an extension for another CPU than {' or '.join(cpus)}"
            yield fault("foreign-extension", name, message)


def earned_platform(binaries: Binaries, system: System, provided: Callable[[str], bool]) -> tuple[str, str | None]:
    """Return the most portable tag that is known to be true, and the reason that rules out a better tag."""
    if not binaries:
        return "any", None
    elves = without_optional_cpu_marks(binaries)
    best, reason = policy.best_policy(elves, provided, system)
    if system.is_musl:  # nothing in the files tells one release of musl from another
        return best.name, reason
    best_libc = policy.oldest_libc(best.name)
    for platform in _platforms(binaries.wheel):
        libc = policy.oldest_libc(platform)
        if not libc or _system_to_judge(platform) != system:
            continue
        is_better = best_libc is None or libc < best_libc
        if is_better and policy.is_true(platform, elves, provided):  # it is between two policies
            return platform, reason
    return best.name, reason


def tag_findings(binaries: Binaries, system: System, provided: Callable[[str], bool]) -> Iterator[Finding]:
    for platform in _platforms(binaries.wheel):
        if _system_to_judge(platform) != system:
            continue
        if binaries:
            yield from _broken_promise(platform, binaries, system, provided)
        elif platform.startswith("linux_"):
            yield warning("tag", "linux", f"it is tagged for Linux, and has no ELF file for {system.cpu}")


def _broken_promise(
    platform: str, binaries: Binaries, system: System, provided: Callable[[str], bool]
) -> Iterator[Finding]:
    if platform == "any":
        yield fault("tag", platform, "it is tagged for any platform, and holds ELF files for this one")
        return
    promised = policy.promised_by(platform)
    if not promised:
        yield fault("tag", platform, f"{platform} promises nothing; `tt-wheels repair` makes it portable")
        return
    reason = policy.violation(without_optional_cpu_marks(binaries), promised, provided)
    if reason:
        earned, _ = earned_platform(binaries, system, provided)
        yield fault("tag", platform, f"it is tagged {platform}, but is {earned}: {reason}")


def unjudged_platforms(wheel: Wheel) -> Iterator[str]:
    for platform in _platforms(wheel):
        if not _system_to_judge(platform):
            yield f"the binaries for {platform}: no manylinux or musllinux policy covers it"


def unjudged_on(system: System, binaries: Binaries) -> Iterator[str]:
    """Yield the questions that the binaries for this system cannot answer."""
    if system.is_musl and any(elf.needed for elf in binaries.values()):
        yield "which release of musl it needs: musl's symbols carry no version"
    if binaries and system.cpu != policy.host_arch():
        yield (
            f"whether it loads on {system.cpu}, and keeps to that CPU's baseline: "
            f"this host is {policy.host_arch()}, so only the wheel's own files were read"
        )
