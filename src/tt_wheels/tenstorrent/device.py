"""Compute on each chip of a host, and judge the results against the CPU's. Nothing here resets a card."""

import functools
import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tt_wheels.errors import Error, Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.system.environment import inherited
from tt_wheels.tenstorrent import mock
from tt_wheels.tenstorrent.cards import FLASH_FIRMWARE, Host
from tt_wheels.tenstorrent.environment import PROBES, QUIET
from tt_wheels.tenstorrent.hardware import HARDWARE
from tt_wheels.tenstorrent.hugepages import MOUNT_HUGEPAGES
from tt_wheels.tenstorrent.meshes import architecture_of

Matrix = list[list[float]]
Answer = Mapping[str, Any]
SIZE = 64
TOLERANCE = 1 / 64  # right results are multiples of a quarter
_ONE_CHIP = "ttnn/tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"
_RESET = "If no other job uses it, reset that one card with `tt-smi -r N`; without N, every card is reset."
_WHO_REDIRECTS = "Look for a .pth file, a module or a --serve-env that sends ttnn to a simulator or a mock."
EXPLANATIONS = {
    "Querying Logical Eth Channels": f"One chip of a P300 opens alone only from firmware 18.12. {FLASH_FIRMWARE}.",
    "Fabric Router Sync: Timeout": "Fabric waited for chips outside the mesh. Choose chips with TT_VISIBLE_DEVICES.",
    "potential hang detected": f"A kernel did not finish. {_RESET}",
    "Try resetting the board": f"The card does not answer. {_RESET}",
    "the board should be reset": f"The card does not answer. {_RESET}",
    "older than the minimum compatible version": f"The card's firmware is too old for this ttnn. {FLASH_FIRMWARE}.",
    "no huge page mount found": f"ttnn found no hugepages of 1 GB. Run: {MOUNT_HUGEPAGES}",
    "sfpi not found": "SFPI is missing; `tt-wheels doctor` gives the download.",
}


def advice(output: str) -> str:
    """Return what the messages of ttnn and its driver library in this output mean for the user."""
    texts = [text for sign, text in EXPLANATIONS.items() if sign.lower() in output.lower()]
    return " ".join(dict.fromkeys(texts))


def both_failures(together: Failed, in_turn: Error) -> Failed:
    """Return one failure with the reasons why the devices opened neither together nor in turn."""
    next_steps = dict.fromkeys([together.next_step, in_turn.next_step])
    failure = Failed(f"together, {together}\n{in_turn}", " ".join(next_steps).strip())
    failure.excerpt = "\n".join(dict.fromkeys([together.excerpt, in_turn.excerpt])).strip()
    return failure


def opened_cards(files: Sequence[str], host: Host, who: str) -> str:
    """Return the device files among the files that a process uses. Fail if it does not compute on a card."""
    for file in files:
        if Path(file).name.startswith("libttsim"):
            raise Failed(f"{who} loaded the simulator {file}, which is not a card", _WHO_REDIRECTS)
    opened = [node for node in host.nodes() if str(node.resolve()) in files]
    if not opened:
        raise Failed(f"{who} opened no file in /dev/tenstorrent, so no card computed its results", _WHO_REDIRECTS)
    for node in opened:
        if host.is_emulated(node):
            raise MissingOnHost(f"{who} opened /dev/tenstorrent/{node.name}, which is emulated, and is not a card")
    return ", ".join(f"/dev/tenstorrent/{node.name}" for node in opened)


def require_card(wheels: Iterable[Path], host: Host) -> None:
    rows = HARDWARE.diagnose(list(wheels), host.root)
    if rows[0].mend:  # without a real card, the rest does not matter
        raise MissingOnHost(rows[0].found)
    missing = [f"{row.found} (fix: {row.mend})" for row in rows if row.mend]
    if missing:
        raise MissingOnHost("; ".join(missing))


def require_architecture(mesh: str, host: Host) -> None:
    """Refuse a mesh whose name is that of another kind of chip, since the evidence would record that name."""
    wanted = architecture_of(mesh)
    present = host.architectures()
    if wanted and present and wanted not in present:
        raise MissingOnHost(f"the mesh {mesh} is of {wanted} chips, and this host has {', '.join(sorted(present))}")


def card_env(venv: Venv, host: Host, only: str | None = None) -> dict[str, str]:
    """Return ttnn's variables. Only the choice of chips is inherited, so no mock or simulator setting arrives.

    `only` narrows that choice to one PCI device.
    """
    env = {**QUIET, **inherited("TT_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH")}
    env["TT_METAL_OPERATION_TIMEOUT_SECONDS"] = str(max(int(venv.request.options.timeout / 2), 1))
    if only:
        env["TT_VISIBLE_DEVICES"] = only
        env.pop("TT_MESH_GRAPH_DESC_PATH", None)  # it describes the wider choice
    nodes = host.chosen_nodes(env.get("TT_VISIBLE_DEVICES", ""))
    problem = host.half_a_p300(nodes)
    if problem:
        raise MissingOnHost(problem, f"{FLASH_FIRMWARE}.")
    if len(nodes) == 1 and "p300" in host.kind_of(nodes[0]):
        env.setdefault("TT_MESH_GRAPH_DESC_PATH", str(venv.site_packages / _ONE_CHIP))
    return env


def random_matrix(seeded: random.Random) -> Matrix:
    matrix = []
    for _ in range(SIZE):
        matrix.append([seeded.randint(-2, 2) / 2 for _ in range(SIZE)])
    return matrix


def operands() -> tuple[Matrix, Matrix]:
    """Return matrices of halves in [-1, 1], whose products and sums are exact in bfloat16 at any fidelity."""
    seeded = random.Random(0)
    return random_matrix(seeded), random_matrix(seeded)


def on_the_cpu(a: Matrix, b: Matrix) -> dict[str, Matrix]:
    total = [[0.0] * SIZE for _ in range(SIZE)]
    product = [[0.0] * SIZE for _ in range(SIZE)]
    for row in range(SIZE):
        for column in range(SIZE):
            total[row][column] = a[row][column] + b[row][column]
            for inner in range(SIZE):
                product[row][column] += a[row][inner] * b[inner][column]
    return {"copy": a, "add": total, "matmul": product}


def mismatch(operation: str, found: Matrix, expected: Matrix, tolerance: float = TOLERANCE) -> str | None:
    if list(map(len, found)) != list(map(len, expected)):
        return f"{operation} returned another shape"
    if not any(map(any, found)):
        return f"{operation} returned only zeros, as a mock does"
    wrong = []
    for found_row, expected_row in zip(found, expected, strict=True):
        for value, right in zip(found_row, expected_row, strict=True):
            is_close = abs(value - right) <= tolerance  # false for NaN
            if not is_close:
                wrong.append(f"{value:.4g} for {right:.4g}")
    if wrong:
        return f"{operation} is wrong in {len(wrong)} of {sum(map(len, expected))} values, such as {wrong[0]}"
    return None


def judge(answer: Answer, host: Host) -> str:
    """Fail unless a card computed what the CPU computes. Return the device files that ttnn opened."""
    compare(answer, on_the_cpu(*operands()))
    if answer["redirects"]:
        raise Failed(f"something in the venv set {answer['redirects'][0]}, so ttnn used no card", _WHO_REDIRECTS)
    return opened_cards(answer["files"], host, "ttnn")


def compare(answer: Answer, expected: Mapping[str, Matrix]) -> None:
    problems = []
    for operation, right in expected.items():
        results = answer["results"][operation]
        if not results or len(results) != answer["chips"]:
            problems.append(f"{operation} came back from {len(results)} of {answer['chips']} chips")
        for chip, found in enumerate(results):
            problem = mismatch(operation, found, right)
            if problem:
                problems.append(f"chip {chip}: {problem}")
    if problems:
        raise Failed("\n".join(problems))


def failed_to_open(error: ProbeFailed) -> bool:
    return error.probe_step in ("count the devices", "open the mesh")


def run(venv: Venv, env: Mapping[str, str], shape: tuple[int, int] | None) -> Answer:
    """Return the chips' results, without judging them."""
    a, b = operands()
    try:
        answer: Answer = venv.probe(PROBES / "device.py", env, shape=shape, a=a, b=b)
    except ProbeFailed as error:
        if failed_to_open(error) and "Waiting for lock" in error.output:
            raise MissingOnHost(
                "the card is busy: another process holds its lock; wait, or set TT_VISIBLE_DEVICES"
            ) from None
        compiler_error = mock.compiler_error(error.output)
        other_sfpi = compiler_error and mock.other_sfpi(venv)
        if other_sfpi:
            raise MissingOnHost(f"a kernel did not compile, and {other_sfpi}\n{compiler_error}") from None
        error.next_step = advice(error.output)
        raise
    return answer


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
            answer = run(venv, env_for(name), None)
            files.append(judge(answer, host))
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
        answer = run(venv, env_for(None), None)
    except ProbeFailed as error:
        if len(names) < 2 or error.timed_out or not failed_to_open(error):
            raise
        warning = (
            f"The cards do not open together ({error}). If they are cabled, that is a fault: see smoke-device.log."
        )
    else:
        if answer["chips"] == answer["devices"]:
            return TestedChips({None: answer["chips"]}, judge(answer, host))
    return _in_turn(venv, host, names, env_for, warning)


@functools.cache
def try_host(venv: Venv, host: Host) -> TestedChips:
    """Test the PCI devices that TT_VISIBLE_DEVICES lists, or else all of them."""
    names = os.environ.get("TT_VISIBLE_DEVICES", "").replace(",", " ").split()
    if not names:
        names = [str(place) for place in range(len(host.nodes()))]
    return try_devices(venv, host, names, functools.partial(card_env, venv, host))


def env_for_mesh(venv: Venv, host: Host, shape: tuple[int, int]) -> dict[str, str]:
    return card_env(venv, host, try_host(venv, host).device_for(shape))
