"""A wrong line is told its cause at the token, and what would work."""

import pytest

import ptxtool
from ptxtool.ir import NEWEST_VERSION, Target
from ptxtool.isa.samples import kernel_text

CASES = [
    ("atom.and.u32 %b32_0, [%b64_0], 1;", "instruction-type", ".u32", "needs `.b32` or `.b64`"),
    ("set.eq.u16.b32 %b16_0, %b32_0, 1;", "instruction-type", ".u16", "as its first type"),
    (
        "vmax2.s32.u32 %b32_0, %b32_1, %b32_2, %b32_3;",
        "instruction-type",
        "vmax2.s32.u32",
        "3 types",
    ),
    ("st.f16 [%b64_0], %b16_0;", "instruction-type", ".f16", "use `.b16`"),
    ("fence.mbarrier_init.release.cta;", "modifier-conflict", ".cta", "takes `.cluster`"),
    ("st.mmio.relaxed.gpu.u32 [%b64_0], 1;", "modifier-conflict", ".gpu", "takes `.sys`"),
    ("add.rz.f16 %b16_0, %b16_1, %b16_2;", "modifier-conflict", ".rz", "takes `.rn`"),
    ("st.acquire.gpu.b32 [%b64_0], 1;", "unknown-modifier", ".acquire", "or `.release`"),
    ("st.shared.v4.b64 [%b64_0], {1, 2, 3, 4};", "modifier-conflict", ".shared", "with a 256-bit"),
    ("ld.b32 %b32_0, [%b64_0], %b64_1;", "operand-count", "%b64_1", "needs `.L2::cache_hint`"),
    ("ld.b32 {%b32_0, %b32_1}, [%b64_0];", "vector-size", "{%b32_0, %b32_1}", "add `.v2`"),
    ("add.s32 %b32_0, -%b32_1, 1;", "operand-kind", "-%b32_1", "`neg`"),
    ("add.s32 %b32_0, {%b32_1}, 1;", "operand-kind", "{%b32_1}", "leave out the braces"),
]


@pytest.mark.parametrize(("line", "rule", "token", "words"), CASES)
def test_message(line, rule, token, words):
    (found,) = ptxtool.check(kernel_text([line], NEWEST_VERSION, Target(100)), select="error")
    assert (found.name, found.span.text) == (rule, token)
    assert words in f"{found.message} {found.help}"
