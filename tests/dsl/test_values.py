"""An expression gives Python's value. Each expected value comes from running the text in Python."""

import math
from random import Random

import numpy as np
import pytest

import ptxtool
from tools.kernels.compare import compare, dtype_of

NAN, INF = math.nan, math.inf
SUM = "total = {}\nfor j in {}:\n    total += a\nreturn total"
WIDENS = "t = a\nfor j in {}:\n    t = t * 100_000 % 999_983 + b\nreturn t"
TURNS_SIGNED = "t, at = 0.0, a\nfor j in {}:\n    t += at - 9\n    at += b\nreturn t"
FROM_A_LITERAL = "t = 100_000\nfor j in {}:\n    t = t * a % 999_983 + b\nreturn t"
CARRIED = [
    "t = (0,)\nfor j in {}:\n    t = (t[0] + a + a + b,)\nreturn t[0]",
    "t = [[0], 1]\nfor j in {}:\n    t[0][0] = t[0][0] + a + a + b\nreturn t[0][0]",
    "t = 0\ndef add():\n    nonlocal t\n    t = t + a + a + b\nfor j in {}:\n    add()\nreturn t",
    "t = a & 0xFFFFFFFF\nfor j in {}:\n    t = t * 0xD256D193 >> 32 | 2**31\nreturn t",
    "t = 4_000_000_000\nfor j in {}:\n    t = t * t % 4_294_967_291\nreturn t",
    "t = 0\nfor j in {}:\n    t = t // 2 | 0xFFFF0000\nreturn t * t / 2**64 > 0.5 and t * t > 5",
]
NARROW = [
    "t, w = 0, 1\nfor j in {}:\n    t += a * w\n    w *= 256\nreturn t",
    "t = b\nfor j in {}:\n    t = t << 8 | b\nreturn t",
    "t = 0\nfor j in {}:\n    t |= b << 12 * j\nreturn t",
    "t = a\nfor j in {}:\n    t += a * a\nreturn t",
]
LOOPS = ["range(4)", "unroll(range(4))", "(0, 1, 2, 3)"]

CASES = [
    *(
        (text, "u32", 3_000_000_000, "s32", b)
        for text in ("a % b", "a > b", "max(a, b)", "(a ^ b) >> 16", "a // b", "b - a")
        for b in (7, -7)
    ),
    ("a > b", "u64", 2**63 + 5, "s64", -1),
    ("b <= a", "u64", 5, "s64", 5),
    ("a == b", "u64", 2**64 - 1, "s32", -1),
    ("a == 200", "s8", -56, "s8", 0),
    ("a == -1", "u8", 255, "s8", 0),
    ("a < 2**70", "u64", 2**64 - 1, "s8", 0),
    ("abs(int(a) - int(b))", "u32", 3, "u32", 5),
    ("int(a) * int(b) >> 16", "s32", 2**31 - 1, "s32", 2**31 - 1),
    ("int(a) * b - 2000", "u8", 3, "u32", 5),
    ("(a & (1 << b) - 1) - 300", "u32", 0xFFFFFFFF, "s32", 8),
    ("(a & (1 << b) - 1) << 20", "u32", 0xFFFFFFFF, "s32", 40),
    *(("int(math.log2(a))", "s64", 2**n, "s8", 0) for n in (3, 12, 52)),
    *(("int(math.pow(a, b))", "s32", x, "s32", n) for x, n in ((2, 11), (11, 5), (-2, 31))),
    *(("a**0.5", "f64", x, "s8", 0) for x in (9.0, 1369.0, -0.0, -INF)),
    ("2.0**a", "f64", -4.0, "s8", 0),
    ("min(a // (a or 4), b)", "u8", 200, "u64", 2**63),
    *(
        (f"t = 0\nfor j in range(b):\n    t += a * a\n{end}", "s16", 30000, kind, 4)
        for kind in ("s32", "u32")
        for end in ("return max(t, b)", "return min(b, -t)", "return t if t > b else b")
    ),
    ("abs(a) * b", "s8", -128, "u64", 2**50),
    ("int(a) * b", "s32", -(2**31), "s32", 2**31 - 1),
    ("int(a) * int(b) * 2**20", "u16", 65535, "s8", -128),
    *(
        ("x, y = 0, 1\nfor j in range(a):\n    x, y = y, x + y\nreturn x // b", "s32", 53, *each)
        for each in (("s32", -20), ("u32", 3))
    ),
    ("a * b", "u8", 200, "u8", 200),
    ("a * b", "u16", 65535, "u16", 65535),
    ("a << 24 | b", "u8", 200, "u8", 1),
    ("(a << b) >> 8", "u16", 65535, "s32", 40),
    ("a**4 * b", "s8", -128, "s16", -32768),
    *((text, "u16", 6, "s8", 0) for text in ("~a**4", "-(a**4)", "~a**5 // 2", "-(1 << (a & 63))")),
    *((text, "u16", 3, "u64", 255) for text in ("b & ~(1 << (a & 63))", "b & (1 << (a & 63)) - 1")),
    ("a**b", "u8", 200, "u8", 7),
    ("math.lcm(a, b, 65521)", "u16", 65535, "u16", 65534),
    ("(a if b else b) * 2**24", "u16", 65535, "s8", -1),
    *((x.format(each), "u16", 65535, "u8", 250) for x in NARROW for each in LOOPS),
    ("-a", "u8", 200, "s8", 0),
    ("abs(a)", "s8", -128, "s8", 0),
    ("1 << a", "u8", 20, "s8", 0),
    ("(a & ~(1 << b)) >> 20", "u64", 2**64 - 1, "u32", 3),
    ("(1 << b) - 10", "s8", 0, "u32", 3),
    ("a / (1 << b)", "f32", -2.5, "s32", 33),
    ("(1 << b) > a", "s32", 5, "s32", 31),
    ("(1 << b) // 3 % 1000", "s8", 0, "s32", 40),
    ("(a * 6364136223846793005 + 1) % 2**64", "u64", 2**63 + 5, "s8", 0),
    ("-a", "u32", 3, "s8", 0),
    ("a & -a", "u32", 2**31, "s8", 0),
    ("n = 1\nfor i in range(b):\n    n *= 2\nreturn n", "s8", 0, "s32", 40),
    ("n = 1\nwhile n < a:\n    n *= 3\nreturn n", "s64", 2**40, "s8", 0),
    ("n: u64\nn = a\nreturn n << 32", "u32", 9, "s8", 0),
    ("n: s32 = a\nn = n / 2\nreturn n", "s32", 9, "s8", 0),
    ("float(a) * float(a)", "f16", -2048.0, "s8", 0),
    ("a % b", "f32", 5.0, "f32", NAN),
    ("math.floor(a)", "f64", -5e9 - 0.5, "s8", 0),
    ("math.ceil(a)", "f64", 1e300, "s8", 0),
    ("int(a) % 10", "f32", 2.0**40, "s8", 0),
    ("a * (0.1 if b else 0.2)", "f64", 1.0, "s8", 1),
    ("a * (b / 3)", "f64", 3.0, "s32", 2**24 + 1),
    ("a / b", "s64", 2**40 + 1, "s32", 7),
    ("a % b", "f64", 1e300, "f64", -0.1),
    ("a // b", "f64", 1.0, "f64", 0.1),
    ("a // b", "f32", -1.0, "f32", INF),
    ("a * 4", "f16", 25008.0, "s8", 0),
    *((text, "f32", NAN, "f32", 1.0) for text in ("max(a, b)", "max(b, a)", "min(0, a, b)")),
    *((SUM.format(0, each), "u8", 255, "s8", 0) for each in LOOPS),
    *((SUM.format(0.0, each), "f16", 25008.0, "s8", 0) for each in LOOPS),
    *((WIDENS.format(each), "s32", 100_000, "s64", 1) for each in LOOPS),
    *((TURNS_SIGNED.format(each), "u32", 5, "s32", 1) for each in LOOPS),
    *((FROM_A_LITERAL.format(each), "s32", 100_000, "s64", 1) for each in LOOPS),
    *((x.format(each), "s32", 2_000_000_000, "s64", 3) for x in CARRIED for each in LOOPS),
    ("(a & 0xFFFFFFFF) << 8", "s32", -1, "s8", 0),
    ("b & ~(a & 0x80000000)", "s32", 3, "s64", 2**40 + 3),
    *(
        (f"n = 0\nfor j in {each}:\n    n += 1_200_000_000\nreturn {x}", type, 7, "s8", 0)
        for x in ("n // a", "n % a", "a % n", "min(n, a)")
        for each in LOOPS[:2]
        for type in ("s32", "u32")
    ),
    ("~(a & 0xFFFFFFFF)", "s32", 3, "s8", 0),
    ("(a & 0x80000001) - 5", "u8", 0, "s8", 0),
    ("(a & 0xFFFFFFFF) + 1", "s16", -1, "s8", 0),
    ("(a & 0x80000000) * b", "s32", -1, "s32", -3),
    ("a * (1e60 * b / 1e59)", "f32", 1.0, "s32", -1),
    ("a * (b * 2.0**-200 * 2.0**201)", "f32", 1.0, "s32", 3),
    ("a * 1e40", "f32", 0.0, "s8", 0),
    ("a * 2.0**140", "f32", 2.0**-100, "s8", 0),
    ("a / 2**140", "f32", 2.0**100, "s8", 0),
    ("a < 1e-50", "f32", 0.0, "s8", 0),
    ("a > 1e50", "f16", INF, "s8", 0),
    ("math.fmod(2.0**200, a)", "f32", 7.0, "s8", 0),
    ("math.dist((a, 4), (b, 0))", "u32", 5, "u32", 8),
    ("math.dist((a,), (b,))", "s32", 2_000_000_000, "s32", -2_000_000_000),
    ("math.dist((a,), (b,))", "s32", 2**24 + 1, "s32", 2**24),
    ("n = 0\nfor i in range(a, b, 4):\n    n += 1\nreturn n", "s32", 2**31 - 6, "s32", 2**31 - 1),
    ("n = 0\nfor i in range(a, b, 4):\n    n += 1\nreturn n", "u64", 2**64 - 6, "u64", 2**64 - 1),
    ("n = 0\nfor i in range(a, -1, b):\n    n += i\nreturn n", "u32", 9, "s8", -2),
    ("n = 0\nfor i in reversed(range(a)):\n    n = n * 4 + i\nreturn n", "u32", 4, "s8", 0),
    *(
        ("n = 0\nfor i in reversed(range(a, b)):\n    n = n * 9 + i % 7 + 1\nreturn n", x, a, x, b)
        for x, a, b in [
            ("u64", 2**63 - 1, 2**63 + 2),
            ("u64", 2**64 - 4, 5),
            ("s32", 0, -(2**31)),
            ("s64", -(2**63), 3 - 2**63),
            ("u32", 0, 3),
        ]
    ),
    ("n = 0\nfor i in reversed(range(-1, a)):\n    n = i / 2\nreturn n", "s8", 3, "s8", 0),
    *(
        (text, "u8", 19, "u8", 255)
        for text in ("10**a > 0", "10**a // 10", "b * 256 ** (b & 7) > 0")
    ),
    *(
        (f"s = 1\nfor j in range(40):\n    s *= 2\n{end}", "s32", -1, "u32", 7)
        for end in (
            "return a % s",
            "return b >> s",
            "n = 0\nfor i in range(s - 2, s):\n    n = i\nreturn n",
        )
    ),
    *((text, "u8", 200, "u32", 4 * 10**9) for text in ("int(a + 1) * b", "int(a + a) - b")),
    *(
        (f"w, n = 1, 0\nfor j in range(40):\n    w *= 2\n    n += 1\n{end}", "s32", 0, "u32", 7)
        for end in (
            "return int(w) + a",
            "return n << 32 | b",
            "t = 0\nfor i in range(a, w, 1 << 38):\n    t += i\nreturn t",
            "t = 0\nfor i in reversed(range(a, w)):\n    t = i\n    break\nreturn t",
        )
    ),
    *(
        (f"w, x = 1, a\nfor j in range(b):\n    {rest}", type, 1_000_000_007, "s32", 12)
        for type in ("s32", "u32")
        for rest in (
            "w *= 10\n    x = max(x, w)\nreturn x",
            "w *= 10\n    x = w\nreturn x",
            "w *= 10\nwhile w:\n    x, w = w, x % w\nreturn x",
            "w *= 10\nfor j in range(b + 1):\n    x, w = w, x\nreturn x - w",
            "w *= 10\nreturn w % a * 10",
            "w = w * 10 % a\nreturn w",
        )
    ),
    *((f"math.{x}", "u8", 3, "s8", 0) for x in ("gcd(a, 10**19)", "lcm(a // 3, 10**19)")),
    ("(1 << b | math.isqrt(a)) >> 60", "u8", 1, "s32", 63),
    *(("a**b", "f32", -1.0, "s64", n) for n in (2**53 - 1, 2**53 + 1, -(2**53) - 1, -3)),
    ("a**0 << b", "u8", 1, "s32", 40),
    ("a**0 * 100000 * a", "u16", 50000, "s8", 0),
    ("math.gcd(a << 48, 0)", "s16", -32768, "s8", 0),
    ("t = 1\nfor i in range(1, a):\n    t *= i\nreturn t", "u8", 20, "s8", 0),
    ("t = 0\nfor i in reversed(range(b, a)):\n    t += i << 40\nreturn t", "u8", 20, "s8", -3),
    *(
        (f"t = 0\nfor i in {each}:\n    t = i\n    break\nreturn t", type, 0, "s32", 63)
        for each in ("range(1 << b, a, -1)", "reversed(range(a, (1 << b) + 1))")
        for type in ("u8", "u32")
    ),
    ("a & ~0x8080808080808080", "u64", 2**64 - 1, "s8", 0),
    ("n = a\nfor i in (n + j for j in range(3)):\n    n = i\nreturn n", "s32", 4, "s8", 0),
]


@pytest.mark.parametrize(("text", "first", "a", "second", "b"), CASES)
def test_an_expression_gives_pythons_value(text, first, a, second, b, imported, where):
    body = (text if "return" in text else f"return {text}").replace("\n", "\n    ")
    module = imported(
        f"import math\n@device\ndef f(a, b):\n    {body}\n"
        f"@kernel\ndef k(out: Array[f64], a: {first}, b: {second}):\n    out[0] = f(a, b)"
    )
    direct, lowered = np.zeros((2, 1))
    module.k.launch(direct, a, b, device=where)
    given = dtype_of(first).type(a), dtype_of(second).type(b)
    ptxtool.run(module.k.ptx(), lowered, 1, *given, device=where)
    np.testing.assert_array_equal([*direct, *lowered], float(module.f(a, b)))


@pytest.mark.parametrize("other", ["u32", "s32", "s64", "u8", "s8"])
@pytest.mark.parametrize(
    "start",
    [
        "w = 1 << n",
        "w = 0\n    for j in range(n + 1):\n        w = w * 2 + (j % 5 == 0)",
        "w = 0\n    for j in range((n + 1) // 8):\n        w = w << 8 | 200",
    ],
    ids=["shift", "doubled", "packed"],
)
def test_an_untyped_value_may_need_all_64_bits(start, other, imported, where):
    texts = ["w < x", "x >= w", "w == x", "min(w, x)", "min(x, w)", "w % x", "x // w", "w // x"]
    texts += ["w % -7", "w // -7", "-7 % w", "min(w, 1000)", "max(w, -1)", "w < -1", "abs(w)"]
    texts += ["math.gcd(w, x)", "math.lcm(w, -1)", "last(w, w + 3)", "last(w + 3, w)"]
    texts += ["max(w, x)", "max(w, x, 0)", "int(w)", "int(w) % 1000"]
    texts += ["w if n else x", "top(x % 9, w)"] * (other[0] == "u")
    module = imported(
        "import math\n@device\ndef last(a, b):\n    found = 0\n    for i in range(a, b):\n"
        "        found = i\n    return found\n"
        "@device\ndef top(a, b):\n    for i in reversed(range(a, b)):\n        return i\n"
        "    return 0\n"
        f"@device\ndef f(n, x):\n    {start}\n    return {', '.join(texts)}\n"
        "@kernel\n"
        f"def k(bits: Array[u64, 2], real: Array[f64, 2], ns: Array[s32], xs: Array[{other}]):\n"
        "    t = sreg('%tid.x')\n    for i, each in enumerate(f(ns[t], xs[t])):\n"
        "        bits[t, i], real[t, i] = each, each"
    )
    random, limits = Random(other), np.iinfo(dtype_of(other))
    ns = [63, 63, 39, 15] * 8
    xs = [limits.min or 2, limits.max, *(random.randint(limits.min, limits.max) for _ in ns[2:])]
    xs = [x if abs(x) > 1 else 2 for x in xs]
    expected = np.array([module.f(n, x) for n, x in zip(ns, xs, strict=True)], object)
    bits, real = np.zeros(expected.shape, np.uint64), np.zeros(expected.shape)
    module.k.launch(bits, real, np.int32(ns), np.array(xs, dtype_of(other)), block=32, device=where)
    assert bits.tolist() == (expected % 2**64).tolist()
    assert real.tolist() == expected.astype(float).tolist()


@pytest.mark.parametrize(
    "head",
    ["(*t) -> tuple[u64, int]", "(*t) -> tuple[u64, ...]", "(*t) -> (u64, u64)", "(*t: u64)"],
)
def test_annotations_of_tuples_convert(head, written, import_file):
    path = written(f"""
        @device
        def f{head}:
            return t
        @kernel
        def k(out: Array[u64], h: u32):
            out[0] = f(h, h)[0] << 32
    """)
    imported, read = np.zeros((2, 1), np.uint64)
    import_file(path).k.launch(imported, 9, device="cpu")
    ptxtool.run(path, read, 9, device="cpu")
    assert imported == read == 9 << 32


def test_a_negative_index_of_literals_counts_from_the_end(imported, where):
    module = imported("""
        @kernel
        def k(out: Array[s32], m: Array[s32, 2], i: s32):
            for j in range(-2, 0):
                out[j] = m[-1, j]
            out[0] = address_of(m[1])[i]
    """)
    out, m = np.zeros(3, np.int32), np.int32([[1, 2], [3, 4]])
    module.k.launch(out, m, -1, device=where)
    assert out.tolist() == [2, 3, 4]


@pytest.mark.parametrize("place", ["m[1, i]", "m[i, 0]", "m[1][i]", "m[1, 1:][i]"])
def test_any_other_negative_index_is_a_fault(imported, place):
    module = imported(f"""
        @kernel
        def k(m: Array[s32, 2], i: s32):
            {place} = 1
    """)
    with pytest.raises(ptxtool.PtxError, match=r"R002.* the index -1") as caught:
        module.k.launch(np.zeros((2, 2), np.int32), -1, device="cpu")
    assert "made of literals" in caught.value.diagnostics[0].help


@pytest.mark.parametrize("bound", ["q", "q | q - 1", "1 << n"])
def test_a_slice_bound_above_2_to_the_63_is_beyond_the_end(imported, bound):
    module = imported(f"""
        @kernel
        def k(x: Array[s64], q: u64, n: s32):
            x[0], x[1] = len(x[:{bound}]), len(x[{bound}:])
    """)
    x = np.ones(4, np.int64)
    module.k.launch(x, 2**63, 63, device="cpu")
    assert x[:2].tolist() == [4, 0]


@pytest.mark.parametrize("step", [3, 2**31 - 1, 2**63 - 1, -(2**63) + 1])
def test_the_length_of_a_slice_with_any_step(imported, step):
    module = imported(f"""
        @kernel
        def k(x: Array[s64], n: s32):
            x[0], x[1] = len(x[n::{step}]), len(x.reshape(10)[n::{step}])
    """)
    x = np.ones(10, np.int64)
    module.k.launch(x, 5, device="cpu")
    assert x[:2].tolist() == [len(range(10)[5::step])] * 2


def test_any_and_all_stop_at_the_decisive_item(imported):
    module = imported("""
        @kernel
        def k(a: Array[s32]):
            a[0] = any(a[j] > 0 for j in range(9)) + 2 * all(a[j] < 1 for j in range(9))
            a[0] += 4 * (5 in (a[j] for j in range(9)))
    """)
    a = np.int32([0, 5])
    module.k.launch(a, device="cpu")
    assert a[0] == 5


def test_float_literals_as_bits_and_pairs(imported, where):
    module = imported("""
        @kernel
        def k(x: Array[f32], pairs: Array[f16], tiny: Array[u16], n: s32):
            Pointer[b32](x)[0] = 1.5
            x[1] = ptx("ld.global.b32")(x, predicate=n > 0, otherwise=-1.0)
            Pointer[f16x2](pairs)[0] = f16x2(2.0)
            tiny[0] = ptx("cvt.rn.satfinite.e4m3x2.f32")(2.0, 1.0, returns=u16) + 1
    """)
    x, pairs, tiny = np.zeros(2, np.float32), np.zeros(2, np.float16), np.zeros(1, np.uint16)
    module.k.launch(x, pairs, tiny, 0, device=where)
    assert (x.tolist(), pairs.tolist(), tiny[0]) == ([1.5, -1], [2, 2], 0x4039)
    assert module.k.cubin(arch="sm_90")


def test_a_cast_to_s32_gives_a_wrapped_index_its_sign(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[s64], h: u32):
            v = s32(sreg("%ntid.x") << 31)
            o[0], o[1] = v < h, v + h
    """).k
    k.launch(out := np.zeros(2, np.int64), 5, device=where)
    assert out.tolist() == [1, 5 - 2**31]


def test_an_unrolled_loop_may_convert_each_element_of_a_list(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[f32], x: f16):
            values = [x, -x]
            for i in unroll(range(2)):
                values[i] = ptx("cvt.f32.f16")(values[i])
            o[0], o[1] = values
    """).k
    k.launch(out := np.zeros(2, np.float32), 1.5, device=where)
    assert out.tolist() == [1.5, -1.5]


@pytest.mark.parametrize("seed", range(20))
def test_arithmetic_on_narrow_integers_never_wraps(seed, imported):
    random = Random(seed)

    def term(depth):
        if not depth:
            return random.choice(["a", "b", "a", "b", "(-a)", "(~b)", "3", "-200", "(b << 7)"])
        symbol = random.choice(["+", "-", "*", "*", "&", "|", "^"])
        return f"({term(depth - 1)} {symbol} {term(random.randrange(depth))})"

    types = random.choices(["s8", "u8", "s16", "u16"], k=2)
    limits = [np.iinfo(dtype_of(each)) for each in types]
    a, b = (
        np.array([x.min, x.max, *random.choices((x.min, x.max, 1), k=6)], x.dtype) for x in limits
    )
    texts = [f"({term(2)} * b) >> 3" for _ in range(8)]
    module = imported(
        f"@device\ndef f(a, b):\n    return {', '.join(texts)}\n@kernel\n"
        f"def k(out: Array[s64, 2], a: Array[{types[0]}], b: Array[{types[1]}]):\n"
        "    i = sreg('%tid.x')\n    for j, x in enumerate(f(a[i], b[i])):\n        out[i, j] = x"
    )
    module.k.launch(out := np.zeros((8, 8), np.int64), a, b, block=8, device="cpu")
    for found, *given in zip(out.tolist(), a.tolist(), b.tolist(), strict=True):
        pairs = zip(found, module.f(*given), strict=True)
        assert all(x == wanted for x, wanted in pairs if abs(wanted) < 2**60)


def test_packed_bytes_are_32_bits_for_an_instruction(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[u32], a: u8, h: u16):
            o[0] = ptx("popc.b32")(a << 24 | a)
            o[1] = inline_ptx("not.b32 $0, $1;", h << 16 | a, returns=u32)
    """).k
    k.launch(out := np.zeros(2, np.uint32), 0xF0, 0xFF00, device=where)
    assert out.tolist() == [8, 0x00FFFF0F]


def test_an_index_costs_nothing_beside_an_unsigned_value(imported):
    module = imported("""
        @kernel
        def k(out: Pointer[u32], h: u32):
            i = sreg("%ctaid.x") * sreg("%ntid.x") + sreg("%tid.x")
            out[0] = max(h, i) % (i + 1)
    """)
    assert "rem.u32" in module.k.ptx() and "cvt." not in module.k.ptx()


@pytest.mark.parametrize("seed", range(40))
def test_random_kernels_agree_with_python(seed):
    assert compare(seed)


def test_untyped_bits_equal_the_integer_that_they_were_made_of(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[s32], slot: Array[s32], key: s32, a: u8, h: u32):
            old = ptx("atom.global.cas.b32")(slot, -1, key)
            new = ptx("ld.volatile.global.b32")(slot)
            o[0], o[1], o[2], o[3] = old == -1 == old | 1, old == 0xFFFFFFFF, key == new, new != -1
            o[4] = s32(a) * h - 2000 < 0
            o[5] = ptx("popc.b32")(h & (1 << sreg("%ntid.x") + 2) - 1)
    """).k
    k.launch(out := np.zeros(6, np.int32), np.int32([-1]), -7, 3, 13, device=where)
    assert out.tolist() == [1, 1, 1, 1, 1, 2]


def test_what_is_made_of_an_integers_bits_is_an_integer(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[f32], h: u32):
            o[0] = ptx("redux.sync.or.b32")(h, 1)
            o[1] = ptx("shl.b32")(1, h)
            o[2] = ptx("brev.b32")(sreg("%ntid.x")) >> 27
            o[3] = ptx("selp.b32")(o[0], 0, h > 0)
            ptx("red.global.add.u32")(Pointer[u32](address_of(o[4])), 0x3F800000)
    """).k
    k.launch(out := np.zeros(5, np.float32), 3, device=where)
    assert out.tolist() == [3, 8, 16, 3, 1]


@pytest.mark.parametrize(
    ("element", "statement", "advice"),
    [
        ("s64", "ptx('atom.global.add.s32')(o, -3)", "Pointer[s32]"),
        ("f64", "ptx('red.global.add.f32')(address_of(o[1]), 3.0)", "Pointer[f32]"),
        ("f32", "ptx('red.global.add.u32')(o, 1)", "Pointer[u32]"),
        ("u16", "o[0] = ptx('cvt.rn.f32.u32')(o[1] * o[1] * o[1])", "`u32(x)`"),
        ("bf16", "ptx('red.global.add.noftz.f16')(o, f16(1))", "Pointer[f16]"),
        ("f16", "ptx('red.global.add.f32')(o, 1.0)", "Pointer[f32]"),
        ("f32", "ptx('red.global.add.noftz.f16x2')(o, f16x2(1.0))", "Pointer[f16x2]"),
        ("f16x2", "o[0] = o[1] * 65536", "each half"),
        ("f16x2", "o[0] = o[1] / 1e-10", "each half"),
        ("u32", "ptx('red.global.add.f32')(o, 1.0)", "Pointer[f32]"),
        ("f32", "o[0] = ptx('selp.b32')(o[0], 1, o[1] > 0)", "`f32(x)`"),
        ("f32", "o[0] = ptx('selp.b32')(sreg('%tid.x'), o[0], o[1] > 0)", "`f32(x)`"),
    ],
)
def test_an_instruction_does_not_mix_numbers_and_bits(element, statement, advice, imported):
    k = imported(f"@kernel\ndef k(o: Array[{element}]):\n    {statement}").k
    [found] = ptxtool.check(k)
    assert found.code == "K004" and advice in found.help


def test_an_index_gives_no_sign_to_an_instructions_unsigned_bits(imported, where):
    k = imported("""
        @kernel
        def k(o: Array[s64], slot: Array[u32], a: u8, n: s32):
            i, packed = sreg("%tid.x"), 0
            for _ in range(n):
                packed = packed << 8 | a
            o[0] = ptx("bfi.b32")(a & 15, slot[0], 0, 4)
            o[1] = ptx("selp.b32")(i, slot[0], n < 0)
            o[2] = ptx("atom.global.exch.b32")(slot, n)
            o[3] = ptx("shfl.sync.idx.b32")(packed, 0, 31, 1) >> 24
            o[4] = ptx("shfl.sync.idx.b32")(i, u32(0), 31, 1) - 5
    """).k
    k.launch(out := np.zeros(5, np.int64), np.uint32([0xF0000000]), 0xDA, 4, device=where)
    assert out.tolist() == [0xF000000A, 0xF0000000, 0xF0000000, 0xDA, -5]
