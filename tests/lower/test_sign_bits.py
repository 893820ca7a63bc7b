"""Integer arithmetic on a float's sign bit stays that: `neg` and `abs` would change a NaN."""

from itertools import product

import numpy as np
import pytest

import ptxtool
from tools.roundtrip.consumers import CONSUMERS, is_installed, round_trip

NAN, SIGN = 0xFFC01234, 0x80000000
ARITHMETIC = {
    "xor.b32 c, c, 0x80000000;": NAN ^ SIGN,
    "add.u32 c, c, 0x80000000;": NAN ^ SIGN,
    "xor.b32 c, c, 0xC0000000; xor.b32 c, c, 0x40000000;": NAN ^ SIGN,
    "mov.b32 d, 1; shl.b32 d, d, 31; or.b32 c, c, d;": NAN,
    "mov.b32 g, c; copysign.f32 g, 1.0, g; mov.b32 c, g;": NAN ^ SIGN,
    "mov.b32 g, c; copysign.f32 g, -1.0, g; mov.b32 c, g;": NAN,
    "shl.b32 c, c, 1; shr.u32 c, c, 1;": NAN ^ SIGN,
}
TO_INTEGER = ["mov.b32 c, f;", "ld.global.b32 c, [at];"]
TO_FLOAT = ["mov.b32 g, c;", "st.global.b32 [at+4], c; ld.global.f32 g, [at+4];"]


@pytest.mark.parametrize("consumer", [None, *CONSUMERS])
def test_a_nan_keeps_its_other_bits(kernel, consumer):
    if consumer and not is_installed(consumer):
        pytest.skip(f"{consumer} is not installed")
    cases = list(product(TO_INTEGER, ARITHMETIC, TO_FLOAT))
    body = "".join(
        f"""ld.global.f32 f, [at]; {before} {arithmetic} {after} setp.eq.f32 q, f, 2.0;
        selp.f32 g, f, g, q; st.global.v2.f32 [at+8], {{g, g}}; add.u64 at, at, 16;"""
        for before, arithmetic, after in cases
    )
    data = np.full((len(cases), 4), NAN, np.uint32)
    ptxtool.run(round_trip(kernel(body), consumer), data, 0, 0, device="cpu")
    assert data[:, 2].tolist() == [ARITHMETIC[each] for _, each, _ in cases]


@pytest.mark.parametrize("consumer", [None, "compute_100"])
@pytest.mark.parametrize("bits", [32, 64])
def test_a_parameter_and_a_result_are_no_way_round(kernel, consumer, bits):
    top = f""".visible .func (.param .f{bits} r) flip(.param .f{bits} v) {{ .reg .b{bits} w;
        ld.param.b{bits} w, [v]; add.u{bits} w, w, {1 << bits - 1}; st.param.b{bits} [r], w; }}"""
    assert "neg." not in round_trip(kernel("", top=top), consumer)
