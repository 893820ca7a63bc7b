"""Each mistake gives one finding, at the Python that made it."""

import numpy as np
import pytest

import ptxtool

HEAD = "import math\n@kernel\ndef k(a: Array[f32], m: Array[s32, 2], n: s32, x: f32):\n"

CASES = [
    ("try:\n    pass\nfinally:\n    pass", "unsupported-python", "try:", "`try`"),
    ("with a:\n    pass", "unsupported-python", "with a:", "`with`"),
    ("y = {n: 2}", "not-constant", "{n: 2}", "key"),
    ("y = {1: 2}\ny[1] = 3", "unsupported-python", "y[1]", "cannot be assigned"),
    ("y = z = [1]\nif n: y = [2]\nz[0] = 3\nx = y", "unsettled-variable", "y", "same list"),
    ("y = m[:, 0].reshape(2, 2)", "kernel-type", "m[:, 0].reshape(2, 2)", "contiguous"),
    ("y = f16x2(x) * x", "kernel-type", "f16x2(x) * x", "`f16x2` and `f32`"),
    ("raise x", "unsupported-python", "raise x", "`raise`"),
    ('print(f"{x:,}")', "unsupported-python", 'f"{x:,}"', "format `,`"),
    ("y = x @ x", "unsupported-python", "x @ x", "`@`"),
    ("y = tuple(a[1:])", "not-constant", "tuple(a[1:])", "length"),
    ("y = (1, 2)\ny[0] = 3", "unsupported-python", "y[0]", "cannot be assigned"),
    ("y = a.T", "unsupported-python", "a.T", "`T`"),
    ("y = 1j", "unsupported-python", "1j", "`complex`"),
    ("y = math.comb(n, 2)", "not-constant", "math.comb(n, 2)", "only constants"),
    ("a[x] = 1", "kernel-type", "a[x]", "must be an integer"),
    ("m[0] = 1", "not-constant", "m[0]", "length"),
    ("y = a[0, 1]", "kernel-type", "a[0, 1]", "one index"),
    ("y = x << 1", "kernel-type", "x << 1", "`<<`"),
    ("y = n + 2**64", "kernel-type", "n + 2**64", "no type holds both"),
    ("y = u64(n) % n", "kernel-type", "u64(n) % n", "no type holds both `u64` and `s32`"),
    ("y = u16(n) ** 4 - 9", "kernel-type", "u16(n) ** 4 - 9", "negative or above 2**63"),
    ("reversed(range(0, n, 2))", "not-constant", "reversed(range(0, n, 2))", "step is 1"),
    ("m[0, 0] = 2**40", "kernel-type", "m[0, 0]", "does not fit"),
    ("m[0, 0] = 1.5", "kernel-type", "m[0, 0]", "does not fit"),
    ("y = ~(n > 0)", "kernel-type", "~(n > 0)", "`pred`"),
    ("y = 2 ** n", "kernel-type", "2 ** n", "`**`"),
    ("y = f16x2(2)", "kernel-type", "f16x2(2)", "cannot be a `f16x2`"),
    ('y = -ptx("ld.global.b32")(a)', "kernel-type", '-ptx("ld.global.b32")(a)', "`b32`"),
    ("a[0] = b32(n) ^ 1 ^ n", "kernel-type", "a[0]", "untyped bits"),
    ('ptx("fence.sc.gpu")', "bad-call", 'ptx("fence.sc.gpu")', "never called"),
    ("(i for i in (1, 2))", "bad-call", "(i for i in (1, 2))", "does nothing"),
    ("y = zip((1,), (2,))", "unsupported-python", "y", "iterator"),
    ("y = u64(n) if x else n\nm[0, 0] = y", "unsettled-variable", "u64(n) if x else n", "both"),
    (
        'y = ptx("cvt.rn.satfinite.e4m3x2.f32")(x, x, returns=f64)',
        "operand-width",
        'ptx("cvt.rn.satfinite.e4m3x2.f32")(x, x, returns=f64)',
        "the result",
    ),
    ("y = a + 1", "kernel-type", "a + 1", "Array[f32]"),
    ("y = x + b32(n)", "kernel-type", "x + b32(n)", "`b32`"),
    ("if a: pass", "kernel-type", "a", "neither true nor false"),
    ("y, z = 1, 2, 3", "kernel-type", "y, z", "3 values"),
    ("if n: y = 1\na[0] = y", "unsettled-variable", "y", "every path"),
    ("for i in range(n): y = 1\na[0] = y", "unsettled-variable", "y", "every path"),
    ("y = ()\nwhile n: y += (1,)", "unsettled-variable", "y", "tuple of 0"),
    ("a[0] = y\ny = 1", "unsettled-variable", "y", "every path"),
    ("y = [1, 2]\ny[n] = 3", "not-constant", "y[n]", "compile time"),
    ("y = shared_array(f32, n)", "not-constant", "shared_array(f32, n)", "compile time"),
    ("for i in unroll(range(n)): pass", "not-constant", "unroll(range(n))", "compile time"),
    ('y = sreg("%tidd.x")', "bad-call", 'sreg("%tidd.x")', "%tidd"),
    ('ptx("bra")', "bad-call", "bra", "label"),
    ('ptx("add.f32 a, b")', "bad-call", "add.f32 a, b", "one instruction"),
    ('ptx("bar.sync")(0, guard=n)', "bad-call", "n", "`guard=`"),
    ('ptx("neg.f32")(x, otherwise=0)', "bad-call", 'ptx("neg.f32")(x, otherwise=0)', "needs"),
    ('inline_ptx("st.f32 [$0], 1.0;", a, pure=True)', "bad-call", "True", "side effects"),
    (
        "wgmma_descriptor(0, leading=8, stride=0)",
        "bad-call",
        "wgmma_descriptor(0, leading=8, stride=0)",
        "16",
    ),
    ("return x", "kernel-signature", "return x", "cannot return"),
    ("y = 1 // 0", "constant-failure", "1 // 0", "zero"),
    ("y = n // u32(0)", "constant-failure", "n // u32(0)", "zero"),
    ("y = n % 0", "constant-failure", "n % 0", "zero"),
    ("y = shared_array(f32, 4)[4]", "constant-failure", "shared_array(f32, 4)[4]", "out of range"),
    ('assert 3 % 2 == 0, "odd"', "constant-failure", 'assert 3 % 2 == 0, "odd"', "odd"),
    ("y = 9**9**9", "kernel-too-large", "9**9**9", "too large"),
    ("y = 1 << 10**30", "kernel-too-large", "1 << 10**30", "too large"),
    ('y = "x" * 10**12', "kernel-too-large", '"x" * 10**12', "too large"),
    ("y = unroll(range(10**30))", "kernel-too-large", "unroll(range(10**30))", "too large"),
    ("y = 1\nfor i in unroll(range(99)): y = y, y", "kernel-too-large", "y, y", "too large"),
    ('y = ptx("add.f33")', "unknown-modifier", ".f33", "f33"),
    ('y = "é"; ptx("add" ".\\x66" "32.rnn")', "unknown-modifier", ".rnn", "rnn"),
    ('y = ptx("add.f32")(x)', "operand-count", 'ptx("add.f32")(x)', "2 source operands"),
    ('y = ptx("add.f32")(x, f64(x))', "operand-width", "f64(x)", "`f64`"),
    ('y = ptx("add.f32")(x, n + 1)', "operand-type", "n + 1", "`n + 1` is `.s32`"),
    ('y = ptx("add.f16")(bf16(x), 1)', "operand-type", "bf16(x)", "`bf16`"),
    ('ptx("st.global.v2.f32")(a, (x, x, x))', "vector-size", "(x, x, x)", "2 elements"),
    ('y = ptx("ld.shared.f32")(a)', "state-space", "a", "shared address"),
    ('y = ptx("lop3.b32")(n, n, n, n + 1)', "operand-kind", "n + 1", "constant"),
    ('ptx("bar.sync")(16)', "constant-range", "16", "16"),
    (
        'inline_ptx("mov.u32 $0, 1;\\n\\tad.u32 $0, 1, 1;", returns=u32)',
        "unknown-instruction",
        "ad",
        "ad",
    ),
    ('inline_ptx(r"""\n  add.f32 $0, $1, $2;""", x, n, returns=f32)', "operand-type", "$2", "$2"),
    (
        'inline_ptx(f"""\n  mov.u32 $0, {1};\n  ad.u32 $0, 1, 1;""", returns=u32)',
        "unknown-instruction",
        "ad",
        "ad",
    ),
]


@pytest.mark.parametrize(("body", "rule", "place", "says"), CASES, ids=[each[0] for each in CASES])
def test_one_finding_at_its_place(body, rule, place, says, written):
    text = HEAD + "".join(f"    {line}\n" for line in body.split("\n"))
    [found] = ptxtool.check(written(text), select="error")
    assert (found.name, found.span.in_file().text) == (rule, place)
    assert says in found.message


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("@kernel\ndef k(a): pass", "a"),
        ("@kernel\ndef k(a: int): pass", "a: int"),
        ("@kernel\ndef k(*a: s32): pass", "k"),
        ("@kernel\ndef é(): pass", "é"),
        ('@kernel(arch="hopper")\ndef k(): pass', 'kernel(arch="hopper")'),
        ("@kernel(blocks=3)\ndef k(): pass", "kernel(blocks=3)"),
        ("@kernel(block=(1, 0))\ndef k(): pass", "kernel(block=(1, 0))"),
    ],
)
def test_signatures(text, place, findings):
    assert findings(text) == [("kernel-signature", place)]


def test_every_statement_is_judged_and_no_error_causes_another(findings):
    assert findings("""
        @kernel
        def k(a: Array[f32], x: f32):
            y = x << 1
            a[0] = y + 1
            for i in unroll(range(4)):
                a[x] = i
            del x
    """) == [("kernel-type", "x << 1"), ("kernel-type", "a[x]"), ("unsupported-python", "del x")]


def test_an_error_in_a_helper_shows_the_call(written):
    path = written("""
        @device
        def twice(x):
            return x << 1
        @kernel
        def k(a: Array[f32]):
            a[0] = twice(a[1])
    """)
    [found] = ptxtool.check(path)
    assert (found.line, found.column, found.related[0].span.text) == (4, 12, "twice(a[1])")


@pytest.mark.parametrize(
    "text",
    [
        "@device\ndef f(n): return f(n + 1)\n@kernel\ndef k(): f(0)",
        "@device\ndef f(n): return n and f(n - 1) + f(n - 1)\n@kernel\ndef k(): f(30)",
        "@kernel\ndef k(n: s32): n = " + "-" * 900 + "n",
    ],
    ids=["endless", "exponential", "deep"],
)
def test_limits(text, findings, monkeypatch):
    monkeypatch.setattr("ptxtool.dsl.code.MOST_STEPS", 20_000)
    assert [name for name, _ in findings(text)] == ["kernel-too-large"]


def test_long_chains_need_no_depth(findings):
    branches = "".join(f"    elif n == {i}: a[0] = {i}\n" for i in range(300))
    text = f"@kernel\ndef k(a: Array[s32], n: s32):\n    if n < 0: a[0] = {'+'.join('n' * 600)}\n"
    assert findings(text + branches) == []


def test_a_target_that_lacks_an_instruction(written):
    path = written('@kernel\ndef k():\n    ptx("wgmma.fence.sync.aligned")()')
    [found] = ptxtool.check(path, select="error")
    assert (found.line, found.column) == (4, 5)
    assert "sm_90a" in found.message and 'arch="sm_90a"' in found.help
    assert ptxtool.check(path, arch="sm_90a", select="error") == []


def test_warnings_speak_of_python_and_no_fix_rewrites_it(written):
    path = written("""
        TEXT = "membar.cta"
        @kernel
        def k(a: Array[f32]):
            first = ptx("ld.global.f32")(a, predicate=sreg("%tid.x") == 0)
            a[1] = first
        @kernel
        def other():
            inline_ptx(TEXT)
    """)
    unwritten, syntax = ptxtool.check(path)
    assert unwritten.message.startswith("`first` is read") and "`otherwise=`" in unwritten.help
    assert (syntax.name, syntax.span.in_file().line, syntax.fix) == ("missing-semicolon", 9, ())


def test_the_emulator_points_into_a_helper_and_into_text(imported):
    module = imported("""
        @device
        def peek(a, i):
            return 1 + a[i]
        @kernel
        def k(data: Array[s32], i: s32, j: s32):
            data[0] = peek(data, i)
            inline_ptx("membar.cta; st.global.u32 [$0], 1;", address_of(data[j]))
    """)
    for indices, place in [((4, 0), (4, 16)), ((0, 4), (8, 29))]:
        with pytest.raises(ptxtool.PtxError) as caught:
            module.k.launch(np.zeros(4, np.int32), *indices, device="cpu")
        [found] = caught.value.diagnostics
        assert (found.line, found.column) == place
        assert "`data`" in found.message


def test_ptxas_points_at_the_python(written, monkeypatch):
    """Our own checker is made to let through a constant that ptxas refuses."""
    for module in ("passes.validate.instructions", "dsl.modules"):
        monkeypatch.setattr(f"ptxtool.{module}.check_values", lambda *_: ())
    path = written("""
        @kernel
        def first(a: Array[f32]):
            a[0] = 1
        @kernel
        def k(a: Array[f32]):
            a[0] = 1
            if a[1] > 0:
                inline_ptx("bar.sync 77;")
    """)
    with pytest.raises(ptxtool.PtxError) as caught:
        ptxtool.build(path)
    [found] = caught.value.diagnostics
    assert (found.name, found.file, found.line, found.column) == (
        "assembler-error",
        str(path),
        9,
        9,
    )


def test_ptxas_points_at_the_kernel_for_what_has_no_line(written):
    path = written("""
        @kernel
        def k(a: Array[f32]):
            big = shared_array(f32, 100_000)
            big[sreg("%tid.x")] = 1
            a[0] = big[7]
    """)
    with pytest.raises(ptxtool.PtxError) as caught:
        ptxtool.build(path)
    assert caught.value.diagnostics[0].file == str(path)
    assert caught.value.diagnostics[0].line in (3, 4)
