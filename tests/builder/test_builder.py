"""The builder makes what it is told to, and refuses a mistake at its call."""

import inspect
import runpy

import numpy as np
import pytest

import ptxtool
from ptxtool.builder import SINK, Module, float32, sreg


@pytest.fixture
def vec_add(root):
    return runpy.run_path(root / "examples" / "builder_vec_add.py")["module"]


def test_the_example_adds_within_bounds(vec_add):
    a, b = np.random.default_rng(0).random((2, 1000), np.float32)
    c = np.zeros(1024, np.float32)
    ptxtool.run(vec_add, a, b, c, 1000, grid=4, block=256, device="cpu")
    np.testing.assert_array_equal(c, np.pad(a + b, (0, 24)))


def test_a_module_goes_straight_to_the_other_stages(vec_add, assemble):
    assert ptxtool.check(vec_add) == []
    assert "fadd" in ptxtool.lower(vec_add)
    assert ptxtool.build(vec_add).cubin[:4] == assemble(str(vec_add))[:4] == b"\x7fELF"


def outside_its_scope(m, k):
    with k.scope():
        inner = k.reg("b32")
    k.emit("mov.b32", inner, 0)


def hidden(m, k):
    outer = k.reg("b32", "x")
    with k.scope():
        k.reg("b32", "x")
        k.emit("mov.b32", outer, 0)


def from_another_function(m, k):
    k.reg("b32", "x")
    k.emit("mov.b32", m.function("g").reg("b32", "x"), 0)


def wrong_argument(m, k):
    g = m.function("g", linkage="extern")
    g.param("b64")
    k.call(g, k.variable("argument", "param", "b32"))


@pytest.mark.parametrize(
    ("mistake", "rule"),
    [
        (lambda m, k: k.emit("add.f32", k.reg("f32"), k.reg("f32"), k.reg("f64")), "operand-width"),
        (lambda m, k: k.emit("addd.s32", k.reg("s32"), 1, 2), "unknown-instruction"),
        (lambda m, k: k.emit("ret; trap"), "unknown-instruction"),
        (lambda m, k: k.emit("bar.sync", 16), "constant-range"),
        (lambda m, k: k.emit("wgmma.fence.sync.aligned"), "needs-target"),
        (lambda m, k: k.emit("mov.u32", k.reg("u32"), sreg("%cluster_ctarank")), "needs-target"),
        (lambda m, k: k.emit("mov.u32", k.reg("u32"), "%tid.x"), "operand-kind"),
        (lambda m, k: k.emit("mov.u64", k.reg("u64"), 1 << 64), "constant-range"),
        (lambda m, k: k.emit("ret", guard=k.reg("b32")), "operand-type"),
        (lambda m, k: sreg("%tdi.x"), "undeclared-name"),
        (lambda m, k: k.regs("b32", "%r", 4)[4], "undeclared-name"),
        (lambda m, k: [k.reg("b32", "x"), k.reg("b32", "x")], "duplicate-name"),
        (lambda m, k: k.place(k.place("twice")), "duplicate-name"),
        (outside_its_scope, "undeclared-name"),
        (hidden, "undeclared-name"),
        (from_another_function, "undeclared-name"),
    ],
)
def test_a_mistake_raises_at_its_call_every_time(mistake, rule):
    m = Module("8.0", "sm_80")
    lines, first = inspect.getsourcelines(mistake)
    for name in ("one", "two"):
        m = Module("8.0", "sm_80") if mistake is from_another_function else m
        with pytest.raises(ptxtool.PtxError) as raised:
            mistake(m, m.kernel(name))
        (found,) = raised.value.diagnostics
        assert (found.name, found.file, found.line) == (rule, __file__, first + len(lines) - 1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda m, k: k.reg("b32", "a; trap"),
        lambda m, k: k.reg("bf16", "x"),
        lambda m, k: k.param("pred"),
        lambda m, k: k.directive("maxntid", 0),
        lambda m, k: k.directive("explicitcluster"),
        lambda m, k: k.pragma('nounroll"; trap; "'),
        lambda m, k: m.variable("v", "shared", "b32", init=1),
        lambda m, k: m.variable("v", "global", "b32", align=3),
        lambda m, k: m.variable("v", "global", "b32", shape=1, init=[1, 2]),
        lambda m, k: m.variable("k", "global", "b32"),
        lambda m, k: m.kernel("k"),
        lambda m, k: Module("7.0", "sm_90"),
        wrong_argument,
    ],
)
def test_a_wrong_declaration_raises_and_leaves_a_valid_module(mistake, assemble):
    m = Module("8.0", "sm_80")
    with pytest.raises(ptxtool.PtxError):
        mistake(m, m.kernel("k"))
    assemble(str(m), "sm_80", "-c")


def test_the_message_is_the_checkers():
    k = Module("8.0", "sm_80").kernel("k")
    with pytest.raises(ptxtool.PtxError) as raised:
        k.emit("fma.f32", *k.regs("f32", "f", 4))
    text = ".version 8.0\n.target sm_80\n.entry k() { .reg .f32 f<4>; fma.f32 f0, f1, f2, f3; }"
    assert raised.value.diagnostics[0].message == ptxtool.check(text)[0].message


def test_a_label_must_be_placed():
    with (
        pytest.raises(ptxtool.PtxError, match="never placed"),
        Module("8.0", "sm_80").kernel("k") as k,
    ):
        k.emit("bra", k.label())


def test_operands_print_as_ptx(assemble):
    m = Module("8.0", "sm_90")
    table = m.variable("table", "const", "f32", shape=3, init=np.array([1, 2.5, np.inf]))
    with m.kernel("k") as k:
        p, q = k.regs("pred", "%p", 2)
        x, v = k.reg("f32", "x"), k.reg("f32", "v", vector=2)
        k.emit("setp.lt.and.f32", p | SINK, x, float32(0.1), ~q, guard=~p)
        k.emit("ld.const.v2.f32", (x, v.select("y")), [table + 12 - 4])
        k.emit("ld.const.f32", x, table[1])
    text = str(m)
    assert "table[3] = {1.0, 2.5, 0d7FF0000000000000};" in text
    assert "    @!%p0 setp.lt.and.f32 %p0|_, x, 0f3DCCCCCD, !%p1;\n" in text
    assert "    ld.const.v2.f32 {x, v.y}, [table+8];\n    ld.const.f32 x, table[1];\n" in text
    assemble(text)


def test_temporaries_are_distinct_from_every_other_name(assemble):
    m = Module("8.0", "sm_90")
    with m.kernel("k") as k:
        made = [k.reg("b32"), k.reg("b32", "%b32_1"), k.reg("b32"), k.reg("bf16x2")]
        with k.scope():
            made += [k.reg("b32"), k.reg("b32")]
            for each in made:
                k.emit("mov.b32", each, 0)
    assert len({str(each) for each in made}) == len(made)
    assemble(str(m))


def test_a_parsed_module_is_extended_and_left_as_it_was(vec_add):
    parsed = ptxtool.parse(str(vec_add))
    m = Module.extending(parsed)
    with m.function("twice") as twice:
        out, x = twice.result("f32", space="reg"), twice.param("f32", space="reg")
        twice.emit("add.f32", out, x, x)
        twice.emit("ret")
    with m.kernel("other") as k:
        k.call(twice, 1.0, results=[k.reg("f32")])
    with m.reopen("vec_add") as k:
        count, first = k.reg("u64"), k.param("u64", "counter")
        k.emit("ld.param.u64", count, [first])
        k.emit("red.global.add.u32", [count], 1, guard=k["%pred_0"])
    a, counter = np.ones(10, np.float32), np.zeros(1, np.uint32)
    ptxtool.run(m, a, a.copy(), a.copy(), 10, counter, entry="vec_add", block=32, device="cpu")
    assert counter[0] == 22
    assert str(Module.extending(parsed)) == str(vec_add)
