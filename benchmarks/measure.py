"""Time a command, and judge ratios against their targets."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

from support.wheels import SCRIPTS

# A child's peak memory starts at its parent's, so a small fresh parent stands between.
_METER = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6]))
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.megabytes:.0f} MB at most"


def measure(*command, env=None, cwd=None):
    env = {**os.environ, "PATH": f"{SCRIPTS}:{os.environ['PATH']}", **(env or {})}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    os.sync()  # or this command waits for the gigabytes that the one before it wrote or deleted
    started = time.monotonic()
    metered = [sys.executable, "-c", _METER, *command]
    done = subprocess.run(metered, env=env, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Cost(time.monotonic() - started, *json.loads(done.stdout))


def target(name, value, *, least=None, most=None):
    is_met = True
    bounds = []
    if least is not None:
        is_met = value >= least
        bounds.append(f"at least {least}")
    if most is not None:
        is_met = is_met and value <= most
        bounds.append(f"at most {most}")
    verdict = "met" if is_met else "MISSED"
    print(f"{verdict:6} {name}: {value:.2f} ({', '.join(bounds)})")
    return is_met
