"""Feeds mutated fixtures to the reader of CUDA C++: `python -m tools.fuzz_cuda [CASES [SEED]]`.

A case that raises, or places a finding outside its file, stops the run with its seed.
"""

import random
import sys

from ptxtool.api.check import Options, check_input
from ptxtool.api.load import Content
from ptxtool.api.rules import Selection
from ptxtool.ir import Target
from tools.fuzz_ptx import ROOT, mutate

OPTIONS = Options((Target(75),), Selection(("error", "warning", "note")))


def main(cases: int = 30_000, seed: int = 0) -> int:
    """Try that many cases; gives how many had a finding."""
    seeds = [path.read_bytes() for path in sorted(ROOT.glob("fixtures/cuda/*"))]
    faulty = 0
    for number in range(seed, seed + cases):
        chance = random.Random(number)
        data = mutate(mutate(chance.choice(seeds), chance), chance)
        try:
            found = check_input(Content("case.cu", data), OPTIONS).diagnostics
            for each in found:
                for span in (each.span, *(edit.span for edit in each.fix)):
                    source, start, end = span.in_file()
                    assert 0 <= start <= end <= len(source.text), each
        except Exception as error:
            error.add_note(f"seed {number}")
            raise
        faulty += any(each.code != "V011" for each in found)
    return faulty


if __name__ == "__main__":
    print(f"none failed; {main(*map(int, sys.argv[1:]))} had a finding")
