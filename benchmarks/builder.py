"""Building 100,000 checked instructions, beside ptxas assembling them."""

import resource
import subprocess
import tempfile
import time
from pathlib import Path

from ptxtool.builder import Module
from ptxtool.toolchain.ptxas import find_ptxas

KERNELS = 100
ROUNDS = 200


def build() -> Module:
    """Kernels of 1,000 instructions, each result in a new temporary, as a compiler makes them."""
    module = Module("8.5", "sm_90")
    for index in range(KERNELS):
        with module.kernel(f"k{index}") as k:
            data, x = k.reg("u64"), k.reg("f32")
            k.emit("ld.param.u64", data, [k.param("u64")])
            k.emit("ld.global.f32", x, [data])
            for step in range(ROUNDS):
                y, z, w, p = k.reg("f32"), k.reg("f32"), k.reg("f32"), k.reg("pred")
                k.emit("ld.global.f32", y, [data + 4 * step])
                k.emit("fma.rn.f32", z, x, y, 0.5)
                k.emit("setp.gt.f32", p, z, y)
                k.emit("selp.f32", w, z, x, p)
                k.emit("st.global.f32", [data + 4 * step], w)
                x = w
            k.emit("ret")
    return module


def main() -> None:
    """Print both CPU times."""
    began = time.process_time()
    text = str(build())
    ours = time.process_time() - began
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(text)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([find_ptxas(), "-arch=sm_90", "k.ptx"], cwd=folder, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    theirs = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"builder: {ours:.1f} s to build and print, ptxas {theirs:.1f} s ({ours / theirs:.2f}x)")


if __name__ == "__main__":
    main()
