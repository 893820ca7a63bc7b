"""How well `lower` does: `python -m benchmarks.lowering [FILE.ptx]...`.

For each file: the share of instructions left as asm, and the machine code after `-O --emit ptx`
over the original's. `benchmarks.check` has the time that lowering takes.
"""

import statistics
import struct
import subprocess

import ptxtool
from benchmarks.inputs import assembler_for, files_and_scratch
from ptxtool.api.lower import explain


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
    ptxas = [*assembler_for(path), "-o", cubin]
    subprocess.run([*ptxas, path], check=True, capture_output=True)
    before = machine_instructions(cubin.read_bytes())
    again.write_text(ptxtool.lower(path, optimize=True, emit="ptx"))
    subprocess.run([*ptxas, again], check=True, capture_output=True)
    share = statistics.fmean([choice.way == "asm" for choice in lowered.choices] or [0])
    size = machine_instructions(cubin.read_bytes()) / max(before, 1)
    return f"asm {share:.1%}, machine code {size:.2f}x"


if __name__ == "__main__":
    with files_and_scratch("medium") as (files, scratch):
        for file in files:
            print(f"{file.name}: {measure(file, scratch)}")
