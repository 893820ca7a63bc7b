"""Run GEMMs that Triton compiles for sm_90, and compare them with NumPy.

Triton lays out their tiles, so they prove the emulator's layouts on code that is not our own.
Compiling needs `pip install triton`, and no GPU.

    python tools/triton_gemms.py [--device cuda] [--write]

`--write` renews the few that the tests run, in fixtures/run/triton.
"""

import argparse
import re
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.emulator.gemms import FIXTURES, GEMMS, TYPES, Gemm, error_of  # noqa: E402


@triton.jit
def pointers(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TA: tl.constexpr,
    TB: tl.constexpr,
    RELU: tl.constexpr,
    SPLIT: tl.constexpr,
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in tl.range(0, K, BK, warp_specialize=SPLIT):
        k = start + tl.arange(0, BK)
        at = k[None, :] * M + m if TA else m * K + k[None, :]
        bt = n * K + k[:, None] if TB else k[:, None] * N + n
        x = tl.load(a + at, (m < M) & (k[None, :] < K), 0.0)
        y = tl.load(b + bt, (n < N) & (k[:, None] < K), 0.0)
        if RELU:
            x = tl.maximum(x, 0).to(x.dtype)
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + m * N + n, total, (m < M) & (n < N))


@triton.jit
def host_maps(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TA: tl.constexpr,
    TB: tl.constexpr,
    RELU: tl.constexpr,
    SPLIT: tl.constexpr,
):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), c.dtype)
    for k in tl.range(0, K, BK, warp_specialize=SPLIT):
        x = a.load([k, m]).T if TA else a.load([m, k])
        y = b.load([n, k]).T if TB else b.load([k, n])
        if RELU:
            x = tl.maximum(x, 0).to(x.dtype)
        total = tl.dot(x, y, total, out_dtype=c.dtype)
    c.store([m, n], total)


@triton.jit
def _map(pointer, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.make_tensor_descriptor(pointer, [rows, columns], [columns, 1], [ROWS, COLUMNS])


@triton.jit
def device_maps(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TA: tl.constexpr,
    TB: tl.constexpr,
    RELU: tl.constexpr,
    SPLIT: tl.constexpr,
):
    x = _map(a, K, M, BK, BM) if TA else _map(a, M, K, BM, BK)
    y = _map(b, N, K, BN, BK) if TB else _map(b, K, N, BK, BN)
    host_maps(x, y, _map(c, M, N, BM, BN), M, N, K, BM, BN, BK, TA, TB, RELU, SPLIT)


def compile_gemm(gemm: Gemm) -> str:
    """The PTX without debug information, under a comment that says how to launch it."""
    (bm, bn, bk), source = gemm.tile, TYPES[gemm.type].triton
    types = [source, source, {"s8": "i32"}.get(gemm.type, "fp32")]
    tiles = [(bk, bm) if gemm.ta else (bm, bk), (bn, bk) if gemm.tb else (bk, bn), (bm, bn)]
    signature = {
        name: f"tensordesc<{type}[{rows}, {columns}]>" if gemm.kernel == "host_maps" else f"*{type}"
        for name, type, (rows, columns) in zip("abc", types, tiles, strict=True)
    }
    constants = {"BM": bm, "BN": bn, "BK": bk, "TA": gemm.ta, "TB": gemm.tb, "RELU": gemm.relu}
    constants["SPLIT"] = gemm.split
    signature |= dict.fromkeys("MNK", "i32") | dict.fromkeys(constants, "constexpr")
    first = 3 if gemm.kernel == "host_maps" else 0
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(first, 6)}
    compiled = triton.compile(
        ASTSource(globals()[gemm.kernel], signature, constants, aligned),
        GPUTarget("cuda", 90, 32),
        {"num_warps": gemm.warps, "num_stages": gemm.stages, "num_ctas": gemm.blocks},
    )
    facts = compiled.metadata
    maps = [(m["block_size"], m["swizzle"]) for m in getattr(facts, "tensordesc_meta", None) or ()]
    code = re.sub(r"(?m)\s*//.*|^\s*\.loc.*\n|^\$L__(tmp|func).*\n", "", compiled.asm["ptx"])
    code = re.sub(r"\n\s*\n", "\n", re.split(r"(?m)^\s*\.(?:file|section)\b", code)[0])
    launch = {"shared": facts.shared, "scratch": facts.global_scratch_size, "maps": maps}
    return f"// Triton {triton.__version__}: {launch!r}\n{code.strip()}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--write", action="store_true", help="renew the fixtures")
    options, right = parser.parse_args(), 0
    for gemm in GEMMS:
        ptx = compile_gemm(gemm)
        if options.write and gemm.kept:
            (FIXTURES / f"{gemm}.ptx").write_text(ptx)
        error = error_of(gemm, ptx, options.device)
        right += error == 0
        print(f"{gemm}: {ptx.count('wgmma.mma_async')} wgmma, largest error {error}", flush=True)
    print(f"{right} of {len(GEMMS)} match NumPy exactly")
    return right != len(GEMMS)


if __name__ == "__main__":
    sys.exit(main())
