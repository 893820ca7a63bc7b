"""An offset may lead from one array to another only if the kernel has taken their distance."""

import numpy as np
import pytest

import ptxtool

MODULE = """.version 8.3
.target sm_90
.address_size 64
.func (.reg .b64 out) same(.reg .b64 in) {{ mov.b64 out, in; }}
.visible .entry k(.param .u64 data) {{
.{space} .b32 one[4], two[4], three[4];
.reg .b64 at, x, y, z, apart, back, to; .reg .b32 c;
ld.param.u64 at, [data]; mov.u64 x, one; mov.u64 y, two; mov.u64 z, three;
st.{space}.b32 [two], 1; st.{space}.b32 [three], 1;
{distance}
add.u64 to, x, back; st.{space}.b32 [to], 2;
ld.{space}.b32 c, [two]; st.global.b32 [at], c;
}}"""
STORED = "st.volatile.global.b64 [at+8], apart; ld.volatile.global.b64 back, [at+8];"


def run(space, distance, via_llvm=False):
    data = np.uint64([0, 0])
    source = MODULE.format(space=space, distance=distance)
    ptxtool.run(source, data, device="cpu", via_llvm=via_llvm)
    return data[0]


@pytest.mark.parametrize("via_llvm", [False, True])
@pytest.mark.parametrize("space", ["shared", "local"])
@pytest.mark.parametrize("way", [STORED, "call (back), same, (apart);"])
def test_a_distance_may_come_back_through_memory_or_a_call(space, way, via_llvm):
    assert run(space, f"sub.u64 apart, y, x; {way}", via_llvm) == 2


@pytest.mark.parametrize("space", ["shared", "local"])
def test_an_array_whose_distance_is_not_taken_stays_out_of_reach(space):
    distance = f"""sub.u64 apart, y, x; st.volatile.global.b64 [at+8], z;
        ld.volatile.global.b64 apart, [at+8]; sub.u64 apart, apart, x; {STORED}"""
    with pytest.raises(ptxtool.PtxError, match=r"R002.* of `one`, which has 16 bytes"):
        run(space, distance)
