"""Test every chip of a host: as one mesh if its cards are cabled, and otherwise each PCI device in turn."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tt_wheels.errors import Failed
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host

EnvFor = Callable[[str | None], Mapping[str, str]]
"""Gives the variables that show ttnn one PCI device or, for None, all of them."""


@dataclass(frozen=True)
class TestedChips:
    """The chips that gave the right results."""

    chips: dict[str | None, int]
    """The number of chips of each PCI device. The only key is None if they opened together."""
    files: str
    """The device files that ttnn opened."""
    warning: str | None = None

    def device_for(self, shape: tuple[int, int]) -> str | None:
        """Return the first PCI device that can hold the mesh, if the cards do not open together."""
        for name, count in self.chips.items():
            if count >= shape[0] * shape[1]:
                return name
        return None

    def __str__(self) -> str:
        total = sum(self.chips.values())
        if None not in self.chips:
            names = ", ".join(map(str, self.chips))
            return f"Tested {total} chips, on the devices {names} in turn, since they do not form one mesh."
        if total == 1:
            return "Tested 1 chip."
        return f"Tested {total} chips, as one mesh."


def _in_turn(venv: Venv, host: Host, names: Sequence[str], env_for: EnvFor, warning: str | None) -> TestedChips:
    """Test each PCI device alone, and go on after a bad card."""
    chips: dict[str | None, int] = {}
    files = []
    failures: dict[str, Failed] = {}
    for name in names:
        try:
            answer = device.run(venv, env_for(name), None)
            files.append(device.judge(answer, host))
            if answer["chips"] != answer["devices"]:
                raise Failed(f"{answer['chips']} of its {answer['devices']} chips opened")
            chips[name] = answer["chips"]
        except Failed as error:
            failures[name] = error
    if not failures:
        return TestedChips(chips, ", ".join(dict.fromkeys(files)), warning)

    lines = [f"of the devices {', '.join(names)}, tested in turn, these failed: {', '.join(failures)}"]
    for name, failure in failures.items():
        lines += [f"device {name}: {line}" for line in str(failure).splitlines()]
    first = next(iter(failures.values()))
    summary = Failed("\n".join(lines), first.next_step)
    summary.excerpt = first.excerpt
    raise summary


def try_devices(venv: Venv, host: Host, names: Sequence[str], env_for: EnvFor) -> TestedChips:
    """Test the chips together, or else in turn: without cables, ttnn opens too few chips, or none."""
    warning = None
    try:
        answer = device.run(venv, env_for(None), None)
    except ProbeFailed as error:
        if len(names) < 2 or error.timed_out or not device.failed_to_open(error):
            raise
        warning = (
            f"The cards do not open together ({error}). If they are cabled, that is a fault: see smoke-device.log."
        )
    else:
        if answer["chips"] == answer["devices"]:
            return TestedChips({None: answer["chips"]}, device.judge(answer, host))
    return _in_turn(venv, host, names, env_for, warning)


@functools.cache
def try_host(venv: Venv, host: Host) -> TestedChips:
    """Test the PCI devices that TT_VISIBLE_DEVICES lists, or else all of them."""
    names = os.environ.get("TT_VISIBLE_DEVICES", "").replace(",", " ").split()
    if not names:
        names = [str(place) for place in range(len(host.nodes()))]
    return try_devices(venv, host, names, functools.partial(device.card_env, venv, host))


def env_for_mesh(venv: Venv, host: Host, shape: tuple[int, int]) -> dict[str, str]:
    return device.card_env(venv, host, try_host(venv, host).device_for(shape))
