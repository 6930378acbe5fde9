"""Reach every chip of a host: as one mesh if its cards are cabled, and else one PCI device after another."""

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
class Survey:
    """The chips that computed rightly."""

    chips: dict[str | None, int]
    """How many each PCI device opened. The one key is None if they opened together."""
    files: str
    """The device files that ttnn opened."""
    warning: str | None = None

    def device_for(self, shape: tuple[int, int]) -> str | None:
        """The PCI device to which a mesh must be narrowed, if the cards do not open together."""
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


def _in_turn(venv: Venv, host: Host, names: Sequence[str], env_for: EnvFor, warning: str | None) -> Survey:
    """One bad card does not keep the others from being tested."""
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
        return Survey(chips, ", ".join(dict.fromkeys(files)), warning)

    lines = [f"of the devices {', '.join(names)}, tested in turn, these failed: {', '.join(failures)}"]
    for name, failure in failures.items():
        lines += [f"device {name}: {line}" for line in str(failure).splitlines()]
    first = next(iter(failures.values()))
    summary = Failed("\n".join(lines), first.next_step)
    summary.excerpt = first.excerpt
    raise summary


def survey(venv: Venv, host: Host, names: Sequence[str], env_for: EnvFor) -> Survey:
    """Without cables, ttnn opens fewer chips than it counts, or refuses to open any."""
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
            return Survey({None: answer["chips"]}, device.judge(answer, host))
    return _in_turn(venv, host, names, env_for, warning)


@functools.cache
def survey_host(venv: Venv, host: Host) -> Survey:
    """Of the PCI devices that TT_VISIBLE_DEVICES lists, or else of all."""
    names = os.environ.get("TT_VISIBLE_DEVICES", "").replace(",", " ").split()
    if not names:
        names = [str(place) for place in range(len(host.nodes()))]
    return survey(venv, host, names, functools.partial(device.card_env, venv, host))


def env_for_mesh(venv: Venv, host: Host, shape: tuple[int, int]) -> dict[str, str]:
    return device.card_env(venv, host, survey_host(venv, host).device_for(shape))
