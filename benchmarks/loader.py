"""Repair random library graphs with both tools, and let the real loader judge each result."""

import importlib
import os
import sys
from collections import Counter
from pathlib import Path

from benchmarks.measure import target
from support.library_graphs import Graphs, repair_with_ours, works_the_same
from support.wheels import SCRIPTS

CASES = 2000


def _repair_with_auditwheel(case):
    """Return auditwheel's repaired wheel, or None if it refuses. A fork saves the time of its imports."""
    from auditwheel.main import main

    output = case.folder / "stock"
    if not os.fork():
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            os.environ["PATH"] = str(SCRIPTS)  # patchelf, and no package manager to ask for each library
            sys.argv = ["auditwheel", "repair", str(case.wheel), "-w", str(output)]
            sys.argv += [f"--exclude={name}" for name in case.exclude]
            main()
        finally:
            os._exit(0)
    os.wait()
    return next(output.glob("*.whl"), None)


def _verdict(case, result):
    if not isinstance(result, Path):
        return "refused"
    return "the same" if works_the_same(case, result) else "wrong"


def _show(cases, scores, reasons):
    print(f"after {cases} cases")
    for (kind, tool, verdict), count in sorted(scores.items()):
        print(f"  {kind}: {tool}: {verdict}: {count}")
    for reason, count in reasons.most_common():
        print(f"  our refusals: {reason}: {count}")
    sys.stdout.flush()


def run(folder):
    for module in ("main_repair", "repair", "wheel_abi"):
        importlib.import_module(f"auditwheel.{module}")
    graphs = Graphs(folder)
    scores = Counter()
    reasons = Counter()
    wrong = 0
    for seed in range(CASES):
        case = graphs.case(seed)
        ours = repair_with_ours(case)
        stock = _repair_with_auditwheel(case)
        kind = "with --add-lib" if case.add_libs else "same options"
        verdict = _verdict(case, ours)
        scores[kind, "tt-wheels", verdict] += 1
        scores[kind, "auditwheel", _verdict(case, stock)] += 1
        if verdict == "refused":
            reasons[ours] += 1
        elif verdict == "wrong":
            wrong += 1
            print(f"seed {seed} is wrong", flush=True)
        if (seed + 1) % 100 == 0:
            _show(seed + 1, scores, reasons)
    return [target("our wrong wheels", wrong, most=0)]
