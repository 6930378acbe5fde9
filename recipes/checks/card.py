"""Compute on a card, and judge the result against the CPU's. Nothing here resets a card."""

import random
import re
from collections.abc import Mapping
from typing import Any

from host_probe import diagnose
from host_probe.cards import Host
from quiet import PROBES, QUIET
from tt_wheels.errors import Failed, HostLacks
from tt_wheels.host.environment import inherited
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import ProbeFailed, Venv

Matrix = list[list[float]]
SIZE = 64
TOLERANCE = 1 / 64  # right results lie a quarter apart
MESHES = {
    **dict.fromkeys(["N150", "P100", "P150"], (1, 1)),
    **dict.fromkeys(["N300", "P150x2", "P300"], (1, 2)),
    **dict.fromkeys(["N150x4", "P150x4", "P300x2"], (1, 4)),
    **dict.fromkeys(["T3K", "P150x8"], (1, 8)),
    **dict.fromkeys(["TG", "BHGLX", "BH-Galaxy"], (8, 4)),
}
_RESET = "If no other job uses it, reset that one card with `tt-smi -r N`; without N, every card is reset."
EXPLANATIONS = {
    "Fabric Router Sync: Timeout": "Fabric waited for chips outside the mesh. Choose chips with TT_VISIBLE_DEVICES.",
    "potential hang detected": f"A kernel did not finish. {_RESET}",
    "Try resetting the board": f"The card does not answer. {_RESET}",
    "sfpi not found": "SFPI is missing; `tt-wheels doctor` gives the download.",
}


def mesh_shape(name: str | None) -> tuple[int, int] | None:
    """None stands for every chip of the host."""
    if not name:
        return None
    if typed := re.fullmatch(r"\(?(\d+)\s*[x,]\s*(\d+)\)?", name):
        return int(typed[1]), int(typed[2])
    if shape := {key.lower(): value for key, value in MESHES.items()}.get(name.lower()):
        return shape
    raise Failed(f"the mesh {name} is unknown", f"Use ROWSxCOLUMNS, or one of {', '.join(MESHES)}.")


def require_card(smoke: SmokeRequest, host: Host) -> None:
    rows = diagnose([wheel.path for wheel in smoke.wheels.values()], host.root)
    if rows[0].mend:
        raise HostLacks(rows[0].found)
    if lacks := [f"{row.found} (mend: {row.mend})" for row in rows if row.mend]:
        raise HostLacks("; ".join(lacks))
    if users := host.users(inherited("TT_VISIBLE_DEVICES").get("TT_VISIBLE_DEVICES", "")):
        raise HostLacks(
            f"the card is busy with process {', '.join(users)}; wait, or set TT_VISIBLE_DEVICES to a free one"
        )


def card_env(venv: Venv, host: Host) -> dict[str, str]:
    """Only the choice of chips comes from the caller, so a mock or a simulator setting never arrives."""
    env = {**QUIET, **inherited("TT_VISIBLE_DEVICES", "TT_MESH_GRAPH_DESC_PATH")}
    env["TT_METAL_OPERATION_TIMEOUT_SECONDS"] = str(max(int(venv.request.options.timeout / 2), 1))
    if env.get("TT_VISIBLE_DEVICES", "").isdigit() and any("p300" in kind for kind in host.each_card("tt_card_type")):
        one_chip = "ttnn/tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"
        env.setdefault("TT_MESH_GRAPH_DESC_PATH", str(venv.site_packages / one_chip))
    return env


def operands() -> tuple[Matrix, Matrix]:
    """Halves in [-1, 1]: every product and running sum is exact in bfloat16, even at the lowest math fidelity."""
    seeded = random.Random(0)
    a, b = ([[seeded.randint(-2, 2) / 2 for _ in range(SIZE)] for _ in range(SIZE)] for _ in range(2))
    return a, b


def on_the_cpu(a: Matrix, b: Matrix) -> dict[str, Matrix]:
    columns = list(zip(*b, strict=True))
    return {
        "copy": a,
        "add": [[x + y for x, y in zip(left, right, strict=True)] for left, right in zip(a, b, strict=True)],
        "matmul": [[sum(x * y for x, y in zip(row, column, strict=True)) for column in columns] for row in a],
    }


def mismatch(operation: str, found: Matrix, expected: Matrix) -> str | None:
    if [len(row) for row in found] != [len(row) for row in expected]:
        return f"{operation} returned another shape"
    pairs = [pair for rows in zip(found, expected, strict=True) for pair in zip(*rows, strict=True)]
    if not any(x for x, _ in pairs):
        return f"{operation} returned only zeros, as a mock does"
    if wrong := [(x, y) for x, y in pairs if not abs(x - y) <= TOLERANCE]:
        return f"{operation} is wrong in {len(wrong)} of {len(pairs)} values, such as {wrong[0][0]} for {wrong[0][1]}"
    return None


def judge(answer: Mapping[str, Any], expected: Mapping[str, Matrix]) -> None:
    problems = []
    for operation, right in expected.items():
        results = answer["results"][operation]
        if not results or len(results) != answer["chips"]:
            problems.append(f"{operation} came back from {len(results)} of {answer['chips']} chips")
        problems += [
            f"chip {chip}: {text}" for chip, found in enumerate(results) if (text := mismatch(operation, found, right))
        ]
    if problems:
        raise Failed("\n".join(problems))


def compute(venv: Venv, env: Mapping[str, str], shape: tuple[int, int] | None) -> Mapping[str, Any]:
    a, b = operands()
    try:
        answer: Mapping[str, Any] = venv.probe(PROBES / "device.py", env, shape=shape, a=a, b=b)
    except ProbeFailed as error:
        if "Waiting for lock" in error.output and error.probe_step in ("count the devices", "open the mesh"):
            raise HostLacks(
                "the card is busy: another process holds its lock; wait, or set TT_VISIBLE_DEVICES"
            ) from None
        error.next_step = " ".join(text for sign, text in EXPLANATIONS.items() if sign.lower() in error.output.lower())
        raise
    judge(answer, on_the_cpu(a, b))
    return answer
