"""Machine instructions of the Python examples, over those of the same kernels through NVRTC.

    python -m benchmarks.kernels [ARCH...]

Both sides are assembled by the same ptxas, and counted without the NOPs that pad them. Exits 1 if a
ratio is over 1.05.
"""

import sys
from pathlib import Path

import ptxtool
from tools.nvrtc import compile_cuda

HERE = Path(__file__).parent
NAMES = ("vector_add", "warp_reduction", "tiled_matmul", "mma_gemm")
LIMIT = 1.05


def main() -> int:
    print(f"{'kernel':16}{'arch':8}{'Python':>7}{'CUDA':>6}{'ratio':>7}  registers")
    worst = 0.0
    for arch in sys.argv[1:] or ["sm_80", "sm_90", "sm_100"]:
        reference = ptxtool.build(compile_cuda((HERE / "kernels.cu").read_text(), arch), arch=arch)
        for name in NAMES:
            [theirs] = [each for each in reference.kernels if each.name == name]
            [ours] = ptxtool.build(HERE.parent / "examples" / f"{name}.py", arch=arch).kernels
            ratio = ours.instructions / theirs.instructions
            worst = max(worst, ratio)
            counts = f"{ours.instructions:7}{theirs.instructions:6}{ratio:7.2f}"
            print(f"{name:16}{arch:8}{counts}  {ours.registers} and {theirs.registers}")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
