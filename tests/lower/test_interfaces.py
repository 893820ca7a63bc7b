"""Names and prototypes are after LLVM what they were before, so a module links as it did."""

import re

import numpy as np
import pytest

import ptxtool
from tools.roundtrip.linking import link_refusal

HEADER = ".version 9.0\n.target sm_90\n.address_size 64\n"
FORMALS = [
    ".param .f32 {}",
    ".param .f64 {}",
    ".param .b8 {}",
    ".param .b16 {}",
    ".param .b128 {}",
    ".param .align 16 .b32 {}",
    ".param .b32 {}[3]",
    ".param .align 8 .f32 {}[2]",
    ".reg .b8 {}",
    ".reg .f32 {}",
    ".reg .f16x2 {}",
    ".reg .v2 .b32 {}",
]


def again(source):
    return ptxtool.lower(source, optimize=True, emit="ptx")


@pytest.mark.parametrize("formal", FORMALS)
def test_either_side_links_with_the_other_as_written(formal):
    head = f".func ({formal.format('r')}) f({formal.format('x')})"
    callee = f"{HEADER}.visible {head} {{ ret; }}"
    caller = f"""{HEADER}.extern {head};
        .visible .entry k() {{ {formal.format("r")}; {formal.format("x")}; call (r), f, (x); }}"""
    assert link_refusal(again(callee), caller) is None
    assert link_refusal(callee, again(caller)) is None


@pytest.mark.parametrize("formal", [".reg .v2 .b64", ".reg .v2 .f64", ".reg .v4 .b32"])
def test_a_wide_vector_is_passed_in_ptx_that_predates_b128(formal):
    old = ".version 7.0\n.target sm_75\n.address_size 64\n"
    head = f".func ({formal} r) f({formal} x)"
    callee = f"{old}.visible {head} {{ ret; }}"
    caller = f"{old}.extern {head}; .visible .entry k() {{ {formal} r, x; call (r), f, (x); }}"
    indirect = f"""{old}.visible .entry k(.param .u64 to) {{ {formal} x; .reg .b64 p;
        ld.param.u64 p, [to]; P: .callprototype _ ({formal} _); call p, (x), P; }}"""
    assert link_refusal(again(callee), caller) is None
    assert link_refusal(callee, again(caller)) is None
    assert link_refusal(again(indirect)) is None
    assert ".version 7.0" in again(callee.replace(".visible ", ""))
    with pytest.raises(ptxtool.PtxError, match=r"4:\d+: error\[L001\].*sm_70"):
        again(callee.replace("sm_75", "sm_60"))


def test_a_wide_vector_keeps_its_elements_through_a_pointer(kernel):
    top = ".func (.reg .v2 .b64 r) swap(.reg .v2 .b64 v) { mov.b64 r.x, v.y; mov.b64 r.y, v.x; }"
    body = """.reg .v2 .b64 v; ld.global.v2.b64 v, [at]; mov.u64 x, swap;
        P: .callprototype (.reg .v2 .b64 _) _ (.reg .v2 .b64 _); call (v), x, (v), P;
        st.global.v2.b64 [at], v;"""
    data = np.uint64([1, 2])
    source = kernel(body, top=top, target="sm_75", version="7.0")
    ptxtool.run(source, data, 0, 0, device="cpu", via_llvm=True)
    assert data.tolist() == [2, 1]


def test_a_call_through_a_pointer_keeps_its_prototype(trip):
    shape = ".callprototype (.param .f32 _) _ (.param .f32 _) .abi_preserve 8;"
    assert shape in trip(f"P: {shape} call (g), at, (f), P;", version="9.0")


@pytest.mark.parametrize("kind", ["b32", "f32"])
def test_a_call_through_a_pointer_keeps_noreturn(trip, kind):
    shape = f".callprototype _ (.param .{kind} _) .noreturn;"
    assert re.search(r"\.callprototype.*\.noreturn;", trip(f"P: {shape} call at, (f), P;"))


@pytest.mark.parametrize(
    "top",
    [
        ".visible .func f(.param .align 8 .b8 rest[]) { ret; }",
        ".func f() .abi_preserve 8 { ret; } .global .u64 table = f;",
    ],
)
def test_a_convention_that_llvm_lacks_is_refused_with_its_place(top):
    with pytest.raises(ptxtool.PtxError) as raised:
        ptxtool.lower(HEADER + top)
    assert [(each.code, each.line) for each in raised.value.diagnostics] == [("L001", 4)]


def test_a_kernel_keeps_its_types_and_stays_private():
    source = HEADER + ".entry k(.param .s32 n, .param .u64 .ptr .global p, .param .f32 v[2]) {}"
    ptx = again(source)
    assert ".s32 k_param_0" in ptx and ".f32 k_param_2[2]" in ptx
    assert link_refusal(ptx, ptx) is None


def test_a_saved_file_keeps_prototypes_unless_they_are_edited(tmp_path):
    ir, saved = ptxtool.lower(HEADER + ".visible .func f(.param .f32 x) {}"), tmp_path / "f.ll"
    saved.write_text(ir)
    assert ".param .f32 f_param_0" in again(saved)
    saved.write_text(re.sub(r"@f\(float", "@f(i64", ir))
    assert ".param .b64 f_param_0" in again(saved)


def test_a_cluster_whose_size_is_left_to_the_launch(kernel):
    body = "mov.u32 c, %cluster_nctaid.x; st.global.b32 [at], c;"
    source, data = kernel(body, directives=".explicitcluster"), np.uint32([0])
    ptxtool.run(source, data, 0, 0, device="cpu", via_llvm=True, grid=2, cluster=2)
    assert data[0] == 2


@pytest.mark.parametrize(
    "name",
    [
        "%rd1",
        "%r",
        "%SP",
        "k_param_0",
        "param0",
        "retval0",
        "__local_depot1",
        "$L__BB1_1",
        "_x$percent",
        "x$escaped",
    ],
)
def test_a_variable_named_like_something_of_llvms_keeps_its_name_and_value(kernel, name):
    top = f""".visible .global .u32 {name}[2] = {{11, 12}};
        .weak .func (.param .b32 r) get(.param .b64 from)
        {{ .reg .b64 x; .reg .b32 n; ld.param.b64 x, [from]; ld.global.b32 n, [x];
        st.param.b32 [r], n; }}"""
    body = f""".local .b32 own[2]; st.local.b32 [own], 5; ld.local.b32 c, own[a];
        mov.u64 x, {name}; call (d), get, (x); ld.global.b32 e, [{name}+4];
        @p st.global.v4.b32 [at], {{c, d, e, b}};"""
    ptx, data = again(kernel(body, top=top)), np.zeros(4, np.uint32)
    ptxtool.run(ptx, data, 0, 1, device="cpu")
    assert data.tolist() == [5, 11, 12, 1] and f" {name}[8]" in ptx


def test_a_function_that_llvm_would_evaluate_is_still_called(trip):
    top = ".extern .func (.param .b32 r) __nvvm_reflect(.param .b64 text);"
    assert "__nvvm_reflect, (" in trip("call (c), __nvvm_reflect, (at);", top=top, flags=["-c"])
