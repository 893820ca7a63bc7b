"""Small kernels for the lowering's tests."""

import re

import pytest

import ptxtool

KERNEL = """\
.version {version}
.target {target}
.address_size 64
{top}
.visible .entry k(.param .u64 data, .param .u32 first, .param .u32 second{parameters})
{directives}
{{
.reg .pred p, q; .reg .b16 h, i; .reg .b32 a, b, c, d, e; .reg .f32 f, g; .reg .b64 at, x, y;
ld.param.u64 at, [data]; ld.param.u32 a, [first]; ld.param.u32 b, [second];
mov.b32 f, a; setp.lt.s32 p, a, 7;
{body}
ret;
}}
"""


@pytest.fixture(scope="session")
def kernel():
    """A module around a body, in which `at`, `a`, `b`, `f` and `p` have unknown values."""

    def make(body, top="", target="sm_90a", version="8.3", parameters="", directives=""):
        return KERNEL.format(**locals())

    return make


@pytest.fixture(scope="session")
def trip(kernel, assemble):
    """A body's PTX after the optimiser: assembled, then without comments or extra blanks."""

    def run(body, *, flags=(), **parts):
        ptx = ptxtool.lower(kernel(body, **parts), optimize=True, emit="ptx")
        assemble(ptx, parts.get("target", "sm_90a"), *flags)
        return re.sub(r"[ \t]+", " ", re.sub(r"//.*", "", ptx))

    return run
