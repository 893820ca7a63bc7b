"""`ptxtool lower` beside ptxas: `python benchmarks/lowering.py FILE.ptx...`.

For each file: the CPU time of lowering without `-O` over that of ptxas (the best of three), the
share of instructions left as asm, and the machine code after `-O --emit ptx` over the original's.
"""

import os
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import ptxtool
from ptxtool.api.lower import explain
from ptxtool.toolchain.ptxas import find_ptxas, lowest_arch


def seconds(command):
    def once():
        before = os.times()
        subprocess.run(command, check=True, capture_output=True)
        return sum(os.times()[2:4]) - sum(before[2:4])

    return min(once() for _ in range(3))


def machine_instructions(cubin):
    """How many there are in a cubin's code sections, without the padding."""
    start, size, count, names = struct.unpack_from("<Q10xHHH", cubin, 40)
    headers = [struct.unpack_from("<I20xQQ", cubin, start + n * size) for n in range(count)]
    total = 0
    for name, offset, length in headers:
        if cubin.startswith(b".text.", headers[names][1] + name):
            words = [cubin[at : at + 16] for at in range(offset, offset + length, 16)]
            total += len(words) - words.count(words[-1])
    return total


def measure(path, folder):
    lowered = explain(path, None)
    cubin, again = folder / "k.cubin", folder / "again.ptx"
    relocatable = ["-c"] * (".extern .func" in path.read_text())
    ptxas = [find_ptxas(), f"-arch={lowest_arch(lowered.header.target)}", *relocatable, "-o", cubin]
    ours = seconds([sys.executable, "-m", "ptxtool", "lower", path, "-o", folder / "k.ll"])
    theirs = seconds([*ptxas, path])
    before = machine_instructions(cubin.read_bytes())
    again.write_text(ptxtool.lower(path, optimize=True, emit="ptx"))
    subprocess.run([*ptxas, again], check=True, capture_output=True)
    share = statistics.fmean([choice.way == "asm" for choice in lowered.choices] or [0])
    size = machine_instructions(cubin.read_bytes()) / max(before, 1)
    return f"{ours:.2f} s (ptxas {theirs:.2f} s), asm {share:.1%}, machine code {size:.2f}x"


with tempfile.TemporaryDirectory() as scratch:
    for argument in sys.argv[1:]:
        print(f"{argument}: {measure(Path(argument), Path(scratch))}")
