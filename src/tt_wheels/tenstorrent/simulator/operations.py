"""Compare operations on the simulator with the CPU, and tell a limit of the simulator from a fault of the wheels."""

import json
import math
import random
import re
from collections.abc import Mapping

from tt_wheels.errors import Error, Failed, MissingOnHost
from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.request import TryAgain
from tt_wheels.tenstorrent import device, mock
from tt_wheels.tenstorrent.device import SIZE, Matrix
from tt_wheels.tenstorrent.environment import PROBES

EPSILON = 1e-5
TOLERANCES = {"add": 0, "matmul": 0, "RMS norm": 0.05, "softmax": 0.005, "embedding": 0, "attention": 0.05}
"""How far any one value may be from the CPU's. With these operands, bfloat16 rounds nothing in three of them."""

_seeded = random.Random(1)
A, B = device.operands()
C = device.random_matrix(_seeded)
IDS = _seeded.sample(range(SIZE), SIZE)


def _softmax(row: list[float]) -> list[float]:
    powers = [math.exp(value) for value in row]
    total = sum(powers)
    return [power / total for power in powers]


def _rms_norm(row: list[float], weight: list[float]) -> list[float]:
    scale = math.sqrt(_dot(row, row) / SIZE + EPSILON)
    return [value / scale * factor for value, factor in zip(row, weight, strict=True)]


def _dot(left: list[float], right: list[float]) -> float:
    return sum(x * y for x, y in zip(left, right, strict=True))


def _causal_attention(queries: Matrix, keys: Matrix, values: Matrix) -> Matrix:
    result = []
    for position, query in enumerate(queries):
        visible = range(position + 1)
        weights = _softmax([_dot(query, keys[earlier]) / math.sqrt(SIZE) for earlier in visible])
        result.append([_dot(weights, [values[earlier][column] for earlier in visible]) for column in range(SIZE)])
    return result


def on_the_cpu() -> dict[str, Matrix]:
    exact = device.on_the_cpu(A, B)
    return {
        "add": exact["add"],
        "matmul": exact["matmul"],
        "RMS norm": [_rms_norm(row, B[0]) for row in A],
        "softmax": [_softmax(row) for row in A],
        "embedding": [A[token] for token in IDS],
        "attention": _causal_attention(A, B, C),
    }


def wrong_results(results: Mapping[str, Matrix]) -> list[str]:
    expected = on_the_cpu()
    problems = [device.mismatch(name, found, expected[name], TOLERANCES[name]) for name, found in results.items()]
    return list(filter(None, problems))


def _why_it_ended(error: ProbeFailed) -> Error:
    step = error.probe_step
    of_simulator = error_in(error.output, step if step in TOLERANCES else "ttnn")
    if of_simulator:
        return of_simulator
    if "cannot be called before initializing TTDevice" in error.output:
        return MissingOnHost("this ttnn cannot reach the second chip of a simulated N300; try --mesh P300")
    kernel = mock.missing_kernel(error.output)
    if kernel:
        return Failed(f"{step} needs the kernel {kernel}, which is not in the ttnn wheel")
    compiler_error = mock.compiler_error(error.output)
    if compiler_error:
        return Failed(f"a kernel does not compile, at: {step}\n{compiler_error}")
    return error


def check(venv: Venv, env: Mapping[str, str]) -> str:
    """Fail if a result is wrong, even if the simulator ended later. Return a sentence on what was compared."""
    folder = venv.new_folder()
    ending = None
    try:
        venv.probe(PROBES / "operations.py", env, results=str(folder), a=A, b=B, c=C, ids=IDS, epsilon=EPSILON)
    except ProbeFailed as error:
        ending = _why_it_ended(error)
    results = {}
    for name in TOLERANCES:
        if not ending or (folder / f"{name}.json").exists():
            results[name] = json.loads((folder / f"{name}.json").read_text())
    problems = wrong_results(results)
    if problems:
        raise Failed("\n".join([*problems, str(ending or "")]).strip())
    if ending:
        raise ending
    limits = [f"{name} {f'within {limit}' if limit else 'exactly'}" for name, limit in TOLERANCES.items()]
    return f"As on the CPU: {', '.join(limits)}."


def check_together(venv: Venv, env: Mapping[str, str], count: int) -> str:
    """Fail unless each chip multiplies a matrix of its own, and then holds those of all chips, as the CPU does."""
    parts = [device.random_matrix(random.Random(2 + chip)) for chip in range(count)]
    try:
        results = venv.probe(PROBES / "collective.py", env, parts=parts, b=B)
    except ProbeFailed as error:
        ending = _why_it_ended(error)
        if venv.request.options.simulator:
            ending.next_step += " Fabric needs a library made for this ttnn's firmware, so yours may fail sound wheels."
        raise ending from None
    expected = {
        "matmul": [device.on_the_cpu(part, B)["matmul"] for part in parts],
        "all_gather": [[row for part in parts for row in part]] * count,
    }
    problems = []
    for name, matrices in expected.items():
        for chip, right in enumerate(matrices):
            found = results[name][chip] if chip < len(results[name]) else []
            problems.append(device.mismatch(f"chip {chip}: {name}", found, right, 0))
    if any(problems):
        raise Failed("\n".join(filter(None, problems)))
    return f"On each of {count} chips, matmul and an all_gather over fabric are exactly as on the CPU."


_ERROR = re.compile(r"\[\d+\] ERROR: (?P<text>(?P<category>\w+): .*)")
_BLAME_THE_SOFTWARE = ("UndefinedBehavior", "NonContractualBehavior", "UnpredictableValueUsed")
_BLAME_THE_HOST = ("SystemError", "ConfigurationError")


def error_in(output: str, activity: str) -> Error | None:
    """Return the simulator's error in a process's output: `Failed` only if the simulator blames the software."""
    found = _ERROR.search(output)
    if not found:
        return None
    text = found["text"].strip()
    if found["category"] in _BLAME_THE_SOFTWARE:
        return Failed(
            f"{activity} does something that the hardware does not define: {text}",
            "A card may seem to run it, but its results cannot be relied on.",
        )
    if found["category"] in _BLAME_THE_HOST:
        return TryAgain(f"the simulator cannot work on this host: {text}")
    return MissingOnHost(f"{activity} is beyond this simulator: {text}; try a newer library with --simulator FILE")
