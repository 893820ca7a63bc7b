"""Whether ten times the input costs at most twelve times the time and memory.

    python -m benchmarks.growth [--scale N] [AXIS]...

The exit status is 1 if it costs more along any axis.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import PTXTOOL, cost

MOST = 12
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def each(count, template):
    """The template for each `{i}` from 0; `{j}` is one more."""
    return "".join(template.format(i=i, j=i + 1) + "\n" for i in range(count))


def kernel(body, registers=2, name="k"):
    """A kernel in which `%r0` is set, and `%rd0` is a pointer."""
    return (
        f".visible .entry {name}(.param .u64 out)\n{{\n"
        f".reg .b32 %r<{registers}>;\n.reg .b64 %rd0;\n.reg .pred %p;\n"
        f"ld.param.u64 %rd0, [out];\nmov.u32 %r0, %tid.x;\n{body}"
        "st.global.u32 [%rd0], %r0;\nret;\n}\n"
    )


def kernels(n):
    return "".join(kernel("add.u32 %r0, %r0, 1;\n", name=f"k{i}") for i in range(n))


def instructions(n):
    return kernel(each(n, "mad.lo.u32 %r0, %r0, %r0, {i};"))


def blocks(n):
    """Each block defines a register that the next reads, and may be jumped over."""
    step = "add.u32 %r{j}, %r{i}, 1;\nsetp.eq.u32 %p, %r{j}, {i};\n@%p bra L{i};\n"
    return kernel(each(n, step + "xor.b32 %r0, %r0, %r{j};\nL{i}:"), n + 1)


def loops(n):
    return kernel(each(n, "L{i}:\nadd.u32 %r0, %r0, 1;\nsetp.lt.u32 %p, %r0, {i};\n@%p bra L{i};"))


def registers(n):
    """All are declared by name, and all are live across a branch."""
    made = each(n, ".reg .b32 x{i};\nadd.u32 x{i}, %r0, {i};")
    branch = "setp.eq.u32 %p, %r0, 0;\n@%p bra L;\nnot.b32 %r0, %r0;\nL:\n"
    return kernel(made + branch + each(n, "xor.b32 %r0, %r0, x{i};"))


def unused_registers(n):
    return kernel("", n + 1)


def scopes(n):
    return kernel(each(n, "{{\n.reg .b32 t<2>;\nadd.u32 t1, %r0, {i};\nmov.b32 %r0, t1;\n}}"))


def nesting(n):
    opened = each(n, "{{\n.reg .b32 t;\nadd.u32 t, %r0, {i};\nmov.b32 %r0, t;")
    return kernel(opened + "}\n" * n)


def initialiser(n):
    return f".visible .global .u32 table[] = {{\n{each(n, '{i},')}0}};\n" + kernel("")


def errors(n):
    return kernel(each(n, "add.u32 %r0, %rd0, {i};"))


def undeclared_names(n):
    return kernel(each(n, "add.u32 %r0, %r0, x{i}y;"))


def undeclared_in_kernels(n):
    return "".join(kernel(f"add.u32 %r0, %r0, x{i}y;\n", name=f"k{i}") for i in range(n))


def misspellings(n):
    return kernel(each(n, "ad{i}d.u32 %r0, %r0, 1;\nadd.u{i}x.u32 %r0, %r0, 1;"))


def asm_statements(n):
    """One CUDA function, with C++ accesses and assignments between its statements."""
    step = (
        "int* q{j} = p{i} + 1; int* p{j} = q{j}; a[{i}] = x;\n"
        'asm volatile("st.u32 [%0], %1;" :: "l"(p{j}), "r"(x));\n'
        'asm(".reg .b32 t{i}y; ld.u32 t{i}y, [%1]; mov.b32 %0, t{i}y;" : "=r"(x) : "l"(p{j}));'
    )
    return f"__global__ void k(int* p0, int* a, int x)\n{{\n{each(n, step)}}}\n"


ALL = ("check", "fmt", "lower")
AXES = {
    # What makes the input, its smaller size, and the commands that it is given to.
    kernels: (200, ALL),
    instructions: (2000, ALL),
    blocks: (500, ALL),
    loops: (500, ALL),
    registers: (700, ALL),
    unused_registers: (100_000, ALL),
    scopes: (400, ALL),
    nesting: (190, ALL),
    initialiser: (20_000, ALL),
    errors: (500, ALL),
    undeclared_names: (500, ("check",)),
    undeclared_in_kernels: (100, ("check",)),
    misspellings: (100, ("check",)),
    asm_statements: (100, ("check",)),
}
FAULTY = (errors, undeclared_names, undeclared_in_kernels, misspellings)


def run(make, size, command, folder):
    """The cost of one command on a new input."""
    is_cuda = make is asm_statements
    path = folder / ("k.cu" if is_cuda else "k.ptx")
    path.write_text(make(size) if is_cuda else HEADER + make(size))
    flags = ["--exit-zero", "--select", "error,warning,note"] if command == "check" else []
    return cost(PTXTOOL, command, *flags, path, status=int(command == "lower" and make in FAULTY))


def main():
    """Print a row for each axis and command; gives whether any grew too fast."""
    by_name = {make.__name__: make for make in AXES}
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("axes", nargs="*", metavar="AXIS", help=", ".join(by_name))
    options.add_argument("--scale", type=int, default=1, help="multiplies each size but nesting")
    given = options.parse_args()
    if unknown := set(given.axes) - set(by_name):
        options.error(f"there is no axis {min(unknown)}")
    worst = 0
    print(f"{'':39} seconds: bare     1x    10x  ratio    MB: bare    1x   10x  ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for make in [by_name[name] for name in given.axes] or AXES:
            size, commands = AXES[make]
            size *= 1 if make is nesting else given.scale
            for command in commands:
                costs = [run(make, n, command, Path(scratch)) for n in (1, size, 10 * size)]
                seconds, megabytes = zip(*costs, strict=True)
                ratios = seconds[2] / seconds[1], megabytes[2] / megabytes[1]
                worst = max(worst, *ratios)
                print(
                    f"{make.__name__:22}{size:>10,} {command:13}",
                    *(f"{value:6.2f}" for value in seconds),
                    f"{ratios[0]:6.1f}      ",
                    *(f"{value:5.0f}" for value in megabytes),
                    f"{ratios[1]:6.1f}",
                    flush=True,
                )
    print(f"the largest ratio is {worst:.1f} (target {MOST} or less)")
    return worst > MOST


if __name__ == "__main__":
    sys.exit(main())
