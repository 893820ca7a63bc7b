"""Each object stays one object, and each name finds the one that it named."""

import re

import numpy as np
import pytest

import ptxtool
from ptxtool import Array, u32


@pytest.fixture
def stored(kernel):
    """What `c` holds after a body, which must be the same after a trip through LLVM."""

    def run(body, top=""):
        source = kernel(f"{body} st.global.b32 [at], c;", top=top)
        direct, lowered = np.zeros((2, 1), np.uint32)
        ptxtool.run(source, direct, 0, 0, device="cpu")
        ptxtool.run(ptxtool.lower(source, optimize=True, emit="ptx"), lowered, 0, 0, device="cpu")
        assert direct == lowered
        return direct[0]

    return run


@pytest.mark.parametrize(
    ("space", "outside"),
    [("global", True), ("shared", True), ("global", False), ("shared", False), ("local", False)],
)
def test_the_members_of_a_range_are_different_variables(stored, space, outside):
    declaration = f".{space} .u32 v<3>;"
    body = f"st.{space}.b32 [v1], 11; st.{space}.b32 [v2], 22; ld.{space}.b32 c, [v01];"
    assert (stored(body, declaration) if outside else stored(declaration + body)) == 11


def test_a_range_of_parameters_passes_each(stored):
    top = """.weak .func (.param .b32 r) left(.param .b32 u, .param .b32 v)
        { .reg .b32 n; ld.param.b32 n, [u]; st.param.b32 [r], n; }"""
    body = ".param .b32 v<2>; st.param.b32 [v0], 11; st.param.b32 [v1], 22;"
    assert stored(f"{body} call (c), left, (v0, v1);", top) == 11


def test_only_the_used_members_of_a_range_are_made(trip):
    ptx = trip("st.global.b32 [v7], a;", top=".visible .global .u32 v<99>; .global .u64 w = v8;")
    assert sorted(re.findall(r"\.visible \.global .* (v\d*)\[4\]", ptx)) == ["v7", "v8"]


@pytest.mark.parametrize(
    ("declarations", "expected"),
    [
        (".global .u32 v = 22; .global .u64 w = v;", 22),
        (".global .u32 own = 22; .global .u64 w = own;", 22),
        (".global .u32 u<2>; .global .u64 w = u1; st.global.b32 [u1], 33;", 33),
        ("{ .global .u32 v = 22; } .global .u64 w = v;", 11),
        (".global .u64 w = v; .global .u32 v = 22;", 11),
    ],
)
def test_an_initialiser_in_a_body_names_what_is_in_reach_there(stored, declarations, expected):
    body = f"{declarations} ld.global.b64 x, [w]; ld.global.b32 c, [x];"
    assert stored(body, ".global .u32 v = 11;") == expected


def test_a_function_may_be_declared_in_a_body(trip):
    ptx = trip("{ .extern .func (.param .f32 r) other(); call (g), other; }", flags=["-c"])
    assert ".extern .func (.param .f32 func_retval0) other" in ptx


def test_an_alias_may_be_declared_weak(trip):
    top = ".func one() { ret; } .weak .func two(); .alias two, one;"
    assert ".alias two, one;" in trip("", top=top, flags=["-c"])


def test_the_dynamic_arrays_of_a_python_kernel_start_together():
    @ptxtool.kernel
    def both(x: Array[u32]):
        loose, strict = ptxtool.shared_array(u32), ptxtool.shared_array(u32, align=128)
        loose[x[0]] = 7
        x[0] = strict[x[1]]

    assert re.findall(r"\.extern \.shared \.align (\d+)", both.ptx()) == ["128"]


@pytest.mark.parametrize(
    "function",
    [
        ".func (.reg .b32 r) next(.reg .b32 n) { add.u32 r, n, 1; }",
        """.func (.param .b32 r) next(.param .b32 n)
        { .reg .b32 t; ld.param.b32 t, [n]; add.u32 t, t, 1; st.param.b32 [r], t; }""",
    ],
)
@pytest.mark.parametrize("hidden", ["r", "n"])
def test_a_parameter_or_result_may_hide_a_global(stored, function, hidden):
    assert stored("call (c), next, (41);", f".global .u32 {hidden} = 5; {function}") == 42


@pytest.mark.parametrize("declared", [".u32 c", ".u32 c[2]", ".v2 .u32 c"])
def test_a_variable_has_at_least_its_elements_alignment_as_under_ptxas(declared):
    text = f""".version 8.0\n.target sm_80\n.address_size 64
        .entry k() {{ .shared .b8 q; .shared .align 1 {declared};
            st.volatile.shared.u8 [q], 1; st.volatile.shared.u32 [c], 1; }}"""
    direct, lowered = (ptxtool.build(text, via_llvm=each).kernels[0] for each in (False, True))
    assert lowered.shared == direct.shared and not ptxtool.check(text)


def test_an_alias_in_an_initialiser_is_its_functions_address():
    text = """.version 8.0\n.target sm_80\n.address_size 64
        .visible .func (.param .b32 r) f() { st.param.b32 [r], 7; }
        .visible .func (.param .b32 r) g(); .alias g, f; .global .u64 table = g;
        .entry k(.param .u64 out) { .reg .b64 a, p; .reg .b32 v; .param .b32 r;
            P: .callprototype (.param .b32 r) _();
            ld.global.u64 a, [table]; call (r), a, P; ld.param.b32 v, [r];
            ld.param.u64 p, [out]; st.u32 [p], v; }"""
    ptxtool.run(text, out := np.zeros(1, np.uint32), device="cpu", via_llvm=True)
    assert out == 7 and ptxtool.build(text, via_llvm=True).cubin
