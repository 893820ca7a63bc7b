"""The GEMMs of tools/triton_gemms.py, and how each is launched."""

import ast
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ptxtool

FIXTURES = Path(__file__).parents[2] / "fixtures/run/triton"


class Element(NamedTuple):
    triton: str
    encode: object


def _table(*codes):
    """Encodes -3 to 3 from the codes of 1, 2 and 3."""
    table = np.array([0, *codes, *(code | 0x80 for code in codes[::-1])], np.uint8)
    return lambda values: table[values]


TYPES = {
    "f16": Element("fp16", lambda values: values.astype(np.float16)),
    "bf16": Element("bf16", lambda v: (v.astype(np.float32).view(np.uint32) >> 16).astype("u2")),
    "tf32": Element("fp32", lambda values: values.astype(np.float32)),
    "e4m3": Element("fp8e4nv", _table(0x38, 0x40, 0x44)),
    "e5m2": Element("fp8e5", _table(0x3C, 0x40, 0x42)),
    "s8": Element("i8", lambda values: values.astype(np.int8)),
}


class Gemm(NamedTuple):
    """`ta` and `tb` store an operand transposed, `relu` makes A pass through registers, and `split`
    specialises warps.
    """

    kernel: str
    type: str
    tile: tuple
    ta: bool = False
    tb: bool = False
    relu: bool = False
    split: bool = False
    warps: int = 4
    stages: int = 3
    blocks: int = 1
    kept: bool = False

    def __str__(self):
        flags = [name for name in ("ta", "tb", "relu", "split") if getattr(self, name)]
        flags += ["cluster"] * (self.blocks > 1)
        return "_".join([self.kernel, self.type, "x".join(map(str, self.tile)), *flags])


KERNELS = ("pointers", "host_maps", "device_maps")
GEMMS = [
    Gemm("pointers", "f16", (64, 32, 32), kept=True),
    Gemm("host_maps", "bf16", (64, 32, 64), ta=True, tb=True, kept=True),
    Gemm("host_maps", "f16", (64, 16, 16), relu=True, kept=True),
    Gemm("device_maps", "e4m3", (64, 32, 128), tb=True, kept=True),
    *(
        Gemm(kernel, "f16", (64, 64, depth), ta, tb)
        for kernel in KERNELS[:2]
        for ta, tb, depth in [
            (False, True, 16),
            (True, False, 32),
            (False, False, 64),
            (True, True, 128),
        ]
    ),
    *(
        Gemm(kernel, type, (64, 64, 64), tb=tb)
        for kernel in KERNELS
        for type, tb in [
            ("bf16", False),
            ("tf32", True),
            ("e4m3", True),
            ("e5m2", False),
            ("s8", True),
        ]
    ),
    *(Gemm(kernel, "f16", (128, 256, 64), warps=8, stages=4) for kernel in KERNELS),
    *(Gemm(kernel, "f16", (128, 128, 32), relu=True, stages=2) for kernel in KERNELS),
    *(Gemm(kernel, "f16", (128, 128, 64), tb=True, blocks=2) for kernel in KERNELS[:2]),
    Gemm("device_maps", "f16", (128, 128, 64), tb=True, split=True),
]


def error_of(gemm, ptx, device="cpu"):
    """The largest error on small integers, whose sums are exact. No side is a whole tile."""
    launch = ast.literal_eval(ptx.splitlines()[0].partition(": ")[2])
    m, n, k = gemm.tile[0] + 48, gemm.tile[1] + 16, 4 * gemm.tile[2] + 16
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (m, k)), random.integers(-3, 4, (k, n))
    c = np.zeros((m, n), np.int32 if gemm.type == "s8" else np.float32)
    stored = [a.T if gemm.ta else a, b.T if gemm.tb else b]
    arguments = [*(np.ascontiguousarray(TYPES[gemm.type].encode(each)) for each in stored), c]
    if launch["maps"]:
        arguments = [
            part
            for array, (box, mode) in zip(arguments, launch["maps"], strict=True)
            for part in (
                ptxtool.TensorMap(array, box, swizzle=[None, 32, 64, 128][mode]),
                *array.shape,
                array.shape[1],
                1,
            )
        ]
    grid = -(-m // gemm.tile[0]) * gemm.blocks, -(-n // gemm.tile[1])
    scratch = np.zeros(grid[0] * grid[1] * launch["scratch"], np.uint8)
    cluster = gemm.blocks if gemm.blocks > 1 else None
    arguments += [m, n, k, scratch, 0]
    ptxtool.run(ptx, *arguments, grid=grid, shared=launch["shared"], cluster=cluster, device=device)
    return np.abs(c - (np.maximum(a, 0) if gemm.relu else a) @ b).max()
