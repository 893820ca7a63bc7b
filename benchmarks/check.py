"""`check`, `lower` and `build` beside ptxas: `python -m benchmarks.check [FILE.ptx]...`.

Whole commands, start-up included. They take turns, and each figure is the median of the rounds.
"""

import sys
from functools import partial
from importlib.util import find_spec
from statistics import median

from benchmarks.inputs import assembler_for, files_and_scratch
from benchmarks.measure import PTXTOOL, CommandError, cost

ROUNDS = 3
_PYPTX = "import sys, pyptx.parser as p; p.parse(open(sys.argv[1]).read())"


def commands(path, scratch):
    """How to measure each command, by its name. The first is the yardstick."""
    ptxas, out = assembler_for(path), scratch / "out"
    virtual = [ptxas[0], ptxas[1].replace("sm_", "compute_"), *ptxas[2:]]
    check = partial(cost, PTXTOOL, "check", "--exit-zero", path)
    found = {
        "ptxas": partial(cost, *ptxas, path, "-o", out),
        "ptxas, its checks alone": partial(cost, *virtual, path, "-o", out),
        "import click, lark": partial(cost, sys.executable, "-c", "import click, lark"),
        "check --select error": partial(check, "--select", "error"),
        "check": check,
        "check, cached": partial(check, cache=scratch / "cache"),
        "lower": partial(cost, PTXTOOL, "lower", path, "-o", out),
        "build": partial(cost, PTXTOOL, "build", *ptxas[2:], path, "-o", out),
    }
    if find_spec("pyptx"):
        found["pyptx, parsing alone"] = partial(cost, sys.executable, "-c", _PYPTX, path)
    return found


def compare(path, scratch):
    """Print one file's table."""
    runs = commands(path, scratch)
    runs["check, cached"]()  # Fills the cache, and writes the .pyc files.
    costs = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            try:
                costs[name].append(run())
            except CommandError:
                if not name.startswith("pyptx"):
                    raise
    print(f"\n{f'{path.name}, {path.stat().st_size / 1000:,.0f} KB':28} seconds  of ptxas    MB")
    for name, taken in costs.items():
        if not taken:
            print(f"{name:28} refuses the file")
            continue
        seconds, megabytes = map(median, zip(*taken, strict=True))
        share = median(a.seconds / b.seconds for a, b in zip(taken, costs["ptxas"], strict=False))
        print(f"{name:28}{seconds:8.2f}{share:10.2f}{megabytes:6.0f}", flush=True)


if __name__ == "__main__":
    with files_and_scratch("large") as (files, folder):
        for file in files:
            compare(file, folder)
