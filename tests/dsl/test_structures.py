"""Lists, closures, `NamedTuple`s, tables, views, `print`, and what a fault says of them."""

import numpy as np
import pytest

import ptxtool
from tools.kernels import structures


def test_random_programs_agree_with_python():
    assert sum(map(structures.compare, range(16))) >= 10


@pytest.fixture
def launched(imported):
    """`launched(line, ...)`: run these lines with `a`, a 4 x 4 array of 0 to 15, and `n = 4`."""

    def run(*lines, before="", device="cpu"):
        body = "".join(f"    {line}\n" for line in lines)
        module = imported(f"{before}@kernel\ndef k(a: Array[s32, 2], n: s32):\n{body}")
        module.k.launch(a := np.arange(16, dtype=np.int32).reshape(4, 4), 4, device=device)
        return a

    return run


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("a[0, 0] = a[0, n]", "index 4 on axis 1, whose length is 4"),
        ("tile[0, n] = 1", "index 4 on axis 1, whose length is 4"),
        ("tile[1][-n - 1] = 1", "index -5 of a view, whose length is 4"),
        ("a[0, :2][n - 2] = 1", "index 2 of a view, whose length is 2"),
        ('ptx("red.add.s32")(address_of(tile[0, n]), 1)', "index 4 on axis 1"),
        ("a.reshape(3, n)[0, 0] = 1", "16 elements, and a shape for 12"),
        ("a[0, 1:].view(s64)[0] = 1", "rows of 12 bytes"),
        ("a[0, 0] = (1, 2, 3)[n]", "index 4 of a tuple of 3"),
        ("a[0, 0] = {1: 2}[n]", "looks up 4, which is no key"),
        ('assert n < 4, "too many"', "fails `assert n < 4`: too many"),
        ('assert n % 3 == 0, f"n is {n}"', "n is 4"),
    ],
)
def test_a_fault_names_its_cause_and_line(line, says, launched):
    with pytest.raises(ptxtool.PtxError) as caught:
        launched("tile = shared_array(s32, (4, 4))", line)
    [found] = caught.value.diagnostics
    assert says in found.message and found.line == 5


def test_an_index_that_nothing_reads_through_is_no_fault(launched):
    a = launched(
        'a[0, 0] = ptx("ld.s32")(address_of(a[0, n]), predicate=n < 4, otherwise=7)',
        "a[0, 1] = address_of(a[0, n])[-1]",
    )
    assert a[0, :2].tolist() == [7, 3]


def test_python_s_order_and_identity_are_kept(launched):
    a = launched(
        "for i, x in enumerate(reversed(a[0, :4].reshape(4))): a[0, 2 - i] += x",
        "one = other = OUTER[:2]",
        "one += [n]",
        "a[1, 0], a[1, 1] = len(other), [1, 2] == (1, 2)",
        before="OUTER = [1, 2, 3]\n",
    )
    assert a.ravel()[:6].tolist() == [6, 6, 5, 9, 3, 0]
    with pytest.raises(ptxtool.PtxError, match="from outside the kernel cannot be changed"):
        launched("one = OUTER", "one += [n]", before="OUTER = [1]\n")


def test_a_finding_blames_the_branch_that_is_left(written):
    text = """
        @kernel
        def k():
            if True:
                if sreg("%tid.x") == 0:
                    ptx("bar.sync")(0)
            ptx("nanosleep.u32")(1)
    """
    assert [x.span.line for x in ptxtool.check(written(text))[0].related] == [5]


HELPERS = """\
@device
def inner(a, n):
    a[n, 0] = 1
@device
def outer(a, n):
    inner(a, n)
"""


def test_a_fault_in_a_helper_shows_the_calls_that_led_there(launched, written, cli):
    with pytest.raises(ptxtool.PtxError) as caught:
        launched("outer(a, 0)", "outer(a, n)", before=HELPERS)
    [found] = caught.value.diagnostics
    assert [found.line, *(each.span.line for each in found.related)] == [4, 7, 11]
    assert str(caught.value).endswith(":11")
    path = written(HELPERS + "@kernel\ndef k(a: Array[s32, 2]):\n    outer(a, len(a))")
    shown = cli("run", path, "--device", "cpu", "-a", "zeros:s32:4x4").stderr
    assert "outer(a, len(a))" in shown and "called from here" in shown


def test_print(launched, capfd, where):
    launched(
        "x, few = f32(n) / 10, local_array(u8, 2)",
        "few[:] = n, 255",
        'print("100%", n, x, f64(x) > 1, few, (n,), None, sep="|")',
        'print(f"{x:8.3e} {-n:#x} {f16x2(x, 1)} {b16(n)} é", *[n] * 40, end="!\\n")',
        device=where,
    )
    assert capfd.readouterr().out == (
        "100%|4|0.400000006|False|[4, 255]|(4,)|None\n"
        f"4.000e-01 0xfffffffc (0.3999, 1) 0x0004 é{' 4' * 40}!\n"
    )


def test_print_of_an_untyped_value_with_its_top_bit(launched, capfd):
    launched("print(1 << n + 59, -(1 << n + 59))")
    assert capfd.readouterr().out == f"{2**63} {-(2**63)}\n"


def test_print_and_assert_reach_the_driver(imported):
    module = imported('@kernel\ndef k(n: s32):\n    assert n, f"{n}?"\n    print(n)')
    assert "__assertfail" in module.k.ptx() and "vprintf" in module.k.ptx()
    assert module.k.build().diagnostics == []


def test_checks_of_indices_cost_the_gpu_nothing(imported):
    module = imported("""
        @kernel
        def checked(i: s32, a: Pointer[s32]):
            a.reshape(4, 4)[u32(i), 1] = 0
        @kernel
        def plain(i: s32, a: Pointer[s32]):
            a[u32(i) * s64(4) + 1] = 0
    """)
    counts = [each.build().kernels[0].instructions for each in (module.checked, module.plain)]
    assert counts[0] == counts[1]


def test_a_lambda_is_a_constant_and_is_compiled_once(imported):
    module = imported("""
        @kernel
        def k(x: Array[s32], op: Const):
            x[0] = op(x[0])
        def launch(x, which):
            k.launch(x, (lambda v: v + 1, lambda v: v * 10)[which], device="cpu")
    """)
    x = np.int32([1])
    for which in (0, 1, 0, 1):
        module.launch(x, which)
    assert x[0] == 210 and len(module.k._variants) == 2


OUTSIDE = """
    import collections, math, typing
    class Pair(typing.NamedTuple):
        whole: u8
        part: float = math.erf(1)
    Shape = collections.namedtuple("Shape", "rows columns")
    SIZES = {name: Shape(n, columns=2 * n) for n, name in enumerate(("small", "large"), 1)}
    WEIGHTS = {0: 0.5, 1: 0.25}
    GRID = SIZES["large"].rows
    @kernel
    def k(x: Array[f64], n: s32):
        pair = Pair(255 + n)
        x[0] = pair.whole + pair.part + SIZES["large"].columns + WEIGHTS[n] + GRID
"""


def test_records_and_dicts_from_outside_are_read_alike(written, import_file):
    path, (one, other) = written(OUTSIDE), np.zeros((2, 1))
    import_file(path).k.launch(one, 1, device="cpu")
    ptxtool.run(path, other, 1, device="cpu")
    assert one[0] == other[0] == pytest.approx(0.8427007929 + 4 + 0.25 + 2)


def test_a_dict_that_the_file_changes_is_not_guessed(written):
    with pytest.raises(ptxtool.PtxError, match="dict, which the file may change"):
        ptxtool.lower(written(OUTSIDE + "    WEIGHTS[1] = 3\n"))


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('inline_ptx("mov.u32 %0, 1;", returns=u32)', "write `$0`"),
        ("syncthreads()", 'write `ptx("bar.sync")(0)`'),
        ("__syncthreads()", 'write `ptx("bar.sync")(0)`'),
        ('ptx("exp.f32")(x)', "write `math.exp(x)`"),
        ("expf(x)", "write `math.exp(...)`"),
        ('ptx("atom.add.f32")(a[0], x)', "write `address_of(a[0])`"),
        ('ptx("red.shared.add.u32")(shared_array(u32, 4)[0], 1)', "write `address_of(shared"),
        ('ptx("mbarrier.init.shared.b64")(shared_array(u64, 1)[0], 1)', "write `address_of("),
        ('inline_ptx("st.f32 [$0], $1;", a[0], x)', "`address_of(a[i])`"),
        ("mystery(x)", "define it under `@device`"),
        ("plain(x)", "put `@device` over `plain`"),
        ('inline_ptx("call mystery;")', "`@device` helper"),
        ('ptx("shfl.sync.up.b32")(f16(x), 1, 0, -1)', "shuffle `f32(x)`, and put `f16(...)`"),
    ],
)
def test_advice_for_common_mistakes(line, says, written):
    text = f"def plain(x): return x\n@kernel\ndef k(a: Array[f32], x: f32):\n    {line}"
    [found] = ptxtool.check(written(text))
    assert says in found.help


OVERRIDES = {
    "class V(NamedTuple):\n    x: int\n    def __add__(a, b): return b": "(V(1) + V(2))[0]",
    "class V(NamedTuple):\n    x: int\n    def __bool__(a): return False\nX = V(1)": "X[0] and X",
    "class V(namedtuple('B', 'x')):\n    x = property(lambda a: 9)": "V(1).x",
    "class V(namedtuple('B', 'x')):\n    def __new__(c, x): return tuple.__new__(c, [9])": "V(1).x",
    "class V(list):\n    def __getitem__(a, i): return 9\nX = V([1])": "X[0]",
    "class V(int):\n    def __add__(a, b): return 9\nX = V(1)": "X + 1",
}


@pytest.mark.parametrize(("setup", "value"), OVERRIDES.items())
def test_a_class_with_its_own_operators_is_refused(setup, value, written, import_file, cli):
    head = "from collections import namedtuple\nfrom typing import NamedTuple"
    path = written(f"{head}\n{setup}\n@kernel\ndef k(o: Array[s32]): o[0] = {value}")
    with pytest.raises(ptxtool.PtxError):
        import_file(path).k.ptx()
    assert cli("lower", path).exit_code == 1


def test_enums_and_plain_subclasses_are_their_values(imported):
    module = imported("""
        import enum
        from typing import NamedTuple
        Flag, Whole = enum.IntFlag("Flag", "A B"), enum.IntEnum("Whole", "A B")
        class V(NamedTuple):
            x: int
            def twice(self): return 2 * self.x
            def __repr__(self): return "V"
        @device
        def f(n): return ~Flag.A, n & ~Flag.B, ~Whole.A, (Flag.A | Flag.B) * n, V(3).x, Flag.B
        @kernel
        def k(o: Array[s32], n: s32): o.reshape(6)[:] = f(n)
    """)
    out = np.zeros(6, np.int32)
    module.k.launch(out, 7, device="cpu")
    assert out.tolist() == list(module.f(7))


@pytest.mark.parametrize("flags", ["(F.A if n else F.B)", "(n & F.A)", "(F.A, F.B)[n]"])
def test_flags_of_run_time_are_inverted_only_as_an_integer(imported, flags):
    text = "import enum\nF = enum.IntFlag('F', 'A B')\n@kernel\ndef k(o: Array[s32], n: s32):"
    text += " o[0] = "
    with pytest.raises(ptxtool.PtxError, match="IntFlag"):
        imported(f"{text}~{flags}").k.ptx()
    assert imported(f"{text}~s32({flags})").k.ptx()


def test_flags_are_not_joined_with_what_may_be_negative(imported):
    text = "import enum\nF = enum.IntFlag('F', 'A B')\n@kernel\ndef k(o: Array[s32], n: s32):"
    with pytest.raises(ptxtool.PtxError, match="IntFlag"):
        imported(f"{text} o[0] = n ^ F.B").k.ptx()
    for value in ("n ^ int(F.B)", "u32(n) ^ F.B"):
        imported(f"{text} o[0] = {value}").k.launch(out := np.zeros(1, np.int32), -5, device="cpu")
        assert out[0] == -5 ^ 2


@pytest.mark.parametrize("before", ["o[i] = old[0]", "pass"])
@pytest.mark.parametrize("array", ["local_array", "shared_array"])
def test_an_array_does_not_outlive_its_round(imported, before, array):
    k = imported(f"""
        @kernel
        def k(o: Array[s32]):
            old = {array}(s32, 1)
            old[0] = 100
            for i in range(3):
                new = {array}(s32, 1)
                new[0] = i
                {before}
                old = new
            o[3] = old[0]
    """).k
    out = np.zeros(4, np.int32)
    if before == "pass":
        k.launch(out, device="cpu")
        assert out[3] == 2
    else:
        with pytest.raises(ptxtool.PtxError, match="an earlier round made"):
            k.launch(out, device="cpu")
