"""Conversions against exact integers and fractions."""

import functools
import math
from fractions import Fraction

import pytest

from tests.arithmetic.harness import check, clamp, compiled, number, spellings, wrap
from tests.arithmetic.reference import finished, flushed, identical, rounded, value, values

INTEGERS = ".u8|.s8|.u16|.s16|.u32|.s32|.u64|.s64"
FLOATS = ".f16|.bf16|.f32|.f64"
ROUNDINGS = ".rn|.rz|.rm|.rp"
INTEGRAL = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def each(pattern, reference, lanes, floating=True, operands="a"):
    for spelling in spellings(pattern):
        words = spelling.split(".")
        same = identical(words[-2]) if floating else None
        check(f"{spelling} d, {operands};", functools.partial(reference, words), lanes, same)


def test_between_integers():
    def reference(words, a):
        found = number(a, words[-1])
        return wrap(clamp(found, words[-2]) if "sat" in words else found, words[-2])

    each(f"cvt {INTEGERS} {INTEGERS}", reference, 32, False)
    each("cvt.sat .u8|.s8|.u16|.s16 .u32|.s32|.u64|.s64", reference, 64, False)
    each("cvt.sat .u64.s8|.u32.s32|.s32.u32|.s64.u64|.u64.s64|.s8.u8", reference, 64, False)


def test_from_integers():
    def reference(words, a):
        return [rounded(Fraction(number(a, words[-1])) or 0.0, words[-2], words[1])]

    each(f"cvt {ROUNDINGS} {FLOATS} .s16|.u32|.s32|.u64|.s64", reference, 64)


def test_to_integers():
    def reference(words, a):
        result, source = words[-2:]
        x = flushed(value(a, source), source) if "ftz" in words else value(a, source)
        if math.isnan(x):
            return 1 << int(result[1:]) - 1 if "64" in result + source else 0
        return wrap(clamp(x if math.isinf(x) else INTEGRAL[words[1]](x), result), result)

    each(f"cvt .rni|.rzi|.rmi|.rpi .s16|.u32|.s32|.u64|.s64 {FLOATS}", reference, 96, False)
    each("cvt .rmi|.rpi .ftz .u8|.s8|.s32 .f32", reference, 256, False)


def between_floats(words, *sources):
    result, source = (word.partition("x")[0] for word in words[-2:])
    scaled = "scaled::n2::ue8m0" in words
    found = [x for bits in sources[: -1 if scaled else None][::-1] for x in values(bits, words[-1])]
    if scaled:
        found = [x * scale for x, scale in zip(found, values(sources[-1], "ue8m0x2"), strict=True)]

    def convert(x):
        x = flushed(x, source) if "ftz" in words and source == "f32" else x
        if words[1] in INTEGRAL and math.isfinite(x):
            x = math.copysign(INTEGRAL[words[1]](x), x)
        x = rounded(x, result, words[1] if words[1][0] == "r" else "rn", "satfinite" in words)
        return finished(flushed(x, result) if "ftz" in words and result == "f32" else x, words)

    return list(map(convert, found))


@pytest.mark.parametrize(
    ("pattern", "operands"),
    [
        (f"cvt {ROUNDINGS} .f16.f32|.bf16.f32|.f16.f64|.bf16.f64|.f32.f64|.sat.f16.f32", "a"),
        ("cvt .f32.f16|.f32.bf16|.f64.f16|.f64.f32|.ftz.f64.f32|.sat.f32.f32|.rn.f16.bf16", "a"),
        ("cvt .rni|.rzi|.rmi|.rpi .f16.f16|.f32.f32|.ftz.f32.f32|.f64.f64", "a"),
        ("cvt .rn|.rz |.relu |.satfinite .f16|.bf16|.tf32 .f32", "a"),
        ("cvt.rna |.satfinite .tf32.f32", "a"),
        ("cvt .rn|.rz |.relu.satfinite|.pzo .f16x2|.bf16x2 .f32", "a, b"),
        ("cvt .rn|.rz|.rn.relu .satfinite .e4m3x2|.e5m2x2|.e3m2x2|.e2m3x2|.e2m1x2 .f32", "a, b"),
        ("cvt.rn.satfinite .e4m3x2|.e5m2x2|.e2m1x2 .f16x2|.bf16x2", "a"),
        ("cvt.rn |.relu .f16x2 .e4m3x2|.e5m2x2|.e3m2x2|.e2m3x2|.e2m1x2", "a"),
        ("cvt.rn .bf16x2.ue8m0x2|.bf16x2.ue5m3x2|.f16x2.ue5m3x2", "a"),
        ("cvt.rn |.satfinite .scaled::n2::ue8m0.bf16x2 .e4m3x2|.e2m1x2", "a, b"),
    ],
)
def test_between_floats(pattern, operands):
    each(pattern, between_floats, 128, operands=operands)


def test_to_scale_factors():
    def code(words, x):
        powers = range(255) if words[1] == "rp" else range(254, -1, -1)
        fits = (lambda p: p >= abs(x)) if words[1] == "rp" else (lambda p: p <= abs(x))
        beyond = 254 if words[1] == "rp" else 0
        return 255 if x != x else next((i for i in powers if fits(2.0 ** (i - 127))), beyond)

    def reference(words, a, b):
        return code(words, value(a, "f32")) << 8 | code(words, value(b, "f32"))

    each("cvt .rz|.rp .satfinite.ue8m0x2.f32", reference, 256, False, "a, b")


def test_fixed_point():
    def code(x):
        return 127 if x != x else wrap(round(clamp(x * 64, "s8")), "s8")

    def reference(a, b):
        return code(value(a, "f32")) << 8 | code(value(b, "f32"))

    def scaled(a, b, scales):
        low, high = values(scales, "ue8m0x2")
        return code(value(a, "f32") / high) << 8 | code(value(b, "f32") / low)

    def widened(a):
        return [number(a, "s8") / 64, number(a >> 8, "s8") / 64]

    check("cvt.rn.satfinite.s2f6x2.f32 d, a, b;", reference, 256)
    check("cvt.rn.satfinite.scaled::n2::ue8m0.s2f6x2.f32 d, a, b, c;", scaled, 256)
    check("cvt.rn.bf16x2.s2f6x2 d, a;", widened, same=identical("bf16x2"))


@pytest.mark.parametrize(("name", "bits"), [("f16", 13), ("bf16", 16)])
def test_stochastic_rounding_goes_outward_on_a_carry(name, bits):
    def element(x, noise):
        inner, outer = rounded(x, name, "rz"), rounded(x, name, "rp" if x > 0 else "rm")
        if not math.isfinite(outer):
            return None
        share = (Fraction(x) - Fraction(inner)) / Fraction(outer - inner) if inner != outer else 0
        return outer if share + Fraction(noise % 2**bits, 2**bits) >= 1 else inner

    def reference(a, b, noise):
        return [element(value(b, "f32"), noise), element(value(a, "f32"), noise >> 16)]

    def same(got, wanted):
        return all(y in (None, x) for x, y in zip(values(got, f"{name}x2"), wanted, strict=True))

    check(f"cvt.rs.{name}x2.f32 d, a, b, c;", reference, 256, same)


def test_pack():
    def reference(type, a, b, c=0):
        high, low = (wrap(clamp(number(x, "s32"), type), type) for x in (a, b))
        return wrap((c << int(type[1:]) | high) << int(type[1:]) | low, "u32")

    for type in ("u16", "s16"):
        check(f"cvt.pack.sat.{type}.s32 d, a, b;", functools.partial(reference, type))
    for type in ("u8", "s8", "u4", "s4", "u2", "s2"):
        check(f"cvt.pack.sat.{type}.s32.b32 d, a, b, c;", functools.partial(reference, type))


@pytest.mark.parametrize(
    "line",
    [
        "cvt.rs.satfinite.e4m3x4.f32 d, {a, b, e, f}, r;",
        "cvt.rz.satfinite.scaled::n1::ue8m0.e4m3x2.f32 d, a, b, c;",
        "cvt.rn.ue5m3x2.f32 d, a, b;",
        "ld.global.u32 d, [a];",
    ],
)
def test_what_is_not_known_is_not_emulated(line):
    assert compiled(line)[0] is None
